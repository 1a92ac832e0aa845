# Tries one way onto the network. Prints what it received, or why it failed.
use strict;
use IO::Socket;

my ($way, $to, @more) = @ARGV;
my ($host, $port) = split /:/, $to;
my $address = sub { pack_sockaddr_in($port, inet_aton($host)) };

sub fail { print "failed: $!\n"; exit }
sub open_socket { socket(my $socket, $_[0], $_[1], $_[2] // 0) or fail; $socket }
sub tcp { IO::Socket::INET->new($_[0]) or fail }
sub proxy { tcp($ENV{HTTPS_PROXY} =~ s|http://||r) }

# Sends a request, and returns the status of the response.
sub ask {
    my ($socket, $request, $name) = @_;
    print $socket "$request HTTP/1.1\r\nHost: $name\r\nProxy-Connection: close\r\n\r\n";
    local $/ = "\r\n\r\n";
    (<$socket> // '') =~ m|^HTTP/1.. (\d+)| ? $1 : 'closed';
}

my %ways = (
    get => sub { ask(proxy(), "GET http://$to/page?q", $more[0] // $to) },
    tunnel => sub {
        my $status = ask(my $socket = proxy(), "CONNECT $to", $to);
        $status == 200 ? ask($socket, 'GET /', $to) : $status;
    },
    direct => sub { ask(tcp($to), 'GET /', $to) },
    several => sub { my @open = map { tcp($to) } 1 .. $more[0]; 'opened' },
    lookup => sub { gethostbyname($to) ? 'found' : 'not found' },
    udp => sub { send(open_socket(AF_INET, SOCK_DGRAM), 'x', 0, &$address) or fail; 'sent' },
    connected_udp => sub { connect(open_socket(AF_INET, SOCK_DGRAM), &$address) or fail; 'sent' },
    fast_open => sub { send(open_socket(AF_INET, SOCK_STREAM), 'x', 0x20000000, &$address) or fail; 'sent' },
    multipath => sub { open_socket(AF_INET, SOCK_STREAM, 262); 'opened' },
    listen => sub { listen(open_socket(AF_INET, SOCK_STREAM), 1) or fail; 'listening' },
    listen_unix => sub { IO::Socket::UNIX->new(Local => $to, Listen => 1) or fail; 'listening' },
    unix => sub { IO::Socket::UNIX->new($to =~ s/^@/\0/r) or fail; 'connected' },
    # Disconnects a socket that the sandbox has connected, in order to use it for another address.
    disconnect => sub { connect(proxy(), pack('S x14', AF_UNSPEC)) or fail; 'disconnected' },
    # Asks seccomp, whose number is the argument, for a listener of its own.
    supervise => sub { syscall($to + 0, 1, 8, 0) >= 0 or fail; 'supervising' },
);
print $ways{$way}->(), "\n";
