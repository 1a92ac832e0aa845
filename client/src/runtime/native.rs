//! Detecting the platform that native code was built for, and the platform of this machine.

use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;

use goblin::elf::{Elf, header as elf};
use goblin::mach::{Mach, cputype};
use goblin::pe::{header as pe, header::Header as PeHeader};
use mcpdepot_manifests::connector::Platform;
use regex::bytes::Regex;

/// Returns this machine's platform. The libc is the one that `/bin/sh` uses, regardless of which
/// libc mcpdepot was built with.
pub(crate) fn this_machine() -> &'static Platform {
    static HERE: LazyLock<Platform> = LazyLock::new(|| {
        let mut here = Platform::new(std::env::consts::OS, std::env::consts::ARCH);
        let shell =
            (here.os == "linux").then(|| Native::read(Path::new("/bin/sh")).ok()?).flatten();
        here.libc = shell.and_then(|mut shell| shell.platforms.pop()?.libc);
        here
    });
    &HERE
}

/// An executable or a library that contains machine code.
pub(crate) struct Native {
    /// The platforms that the file was built for. A macOS universal binary can have several.
    pub platforms: Vec<Platform>,
    /// Whether the file is a Node addon that works only with the ABI that it was built for, but
    /// does not record which ABI that is.
    pub needs_node_abi: bool,
}

impl Native {
    /// Inspects an ELF, Mach-O or PE file. Returns `None` for any other kind of file.
    pub(crate) fn read(path: &Path) -> io::Result<Option<Self>> {
        let (mut file, mut bytes) = (fs_err::File::open(path)?, Vec::new());
        file.by_ref().take(4).read_to_end(&mut bytes)?;
        let parse: fn(&[u8]) -> Option<Vec<Platform>> = match &bytes[..] {
            b"\x7fELF" => read_elf,
            [0xcf | 0xce, 0xfa, 0xed, 0xfe] | [0xca, 0xfe, 0xba, 0xbe] => read_mach,
            [b'M', b'Z', ..] => read_pe,
            _ => return Ok(None),
        };
        file.read_to_end(&mut bytes)?;
        let Some(mut platforms) = parse(&bytes).filter(|found| !found.is_empty()) else {
            return Ok(None);
        };
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let (abi, needs_node_abi) =
            if name.ends_with(b".node") { node_abi(&bytes) } else { (python_abi(name), false) };
        platforms.iter_mut().for_each(|platform| platform.abi.clone_from(&abi));
        Ok(Some(Self { platforms, needs_node_abi }))
    }
}

fn read_elf(bytes: &[u8]) -> Option<Vec<Platform>> {
    let file = Elf::parse(bytes).ok()?;
    let cpu = match file.header.e_machine {
        elf::EM_X86_64 => "amd64",
        elf::EM_AARCH64 => "arm64",
        elf::EM_ARM => "arm",
        elf::EM_386 => "386",
        elf::EM_RISCV => "riscv64",
        elf::EM_PPC64 => "ppc64le",
        elf::EM_S390 => "s390x",
        _ => return None,
    };
    let on_freebsd = file.header.e_ident[elf::EI_OSABI] == elf::ELFOSABI_FREEBSD;
    let mut platform = Platform::new(if on_freebsd { "freebsd" } else { "linux" }, cpu);
    let libc = |name: &&str| match *name {
        "libc.so.6" => Some("glibc"),
        name => (name == "libc.so" || name.contains("musl")).then_some("musl"),
    };
    platform.libc = file.interpreter.iter().chain(&file.libraries).find_map(libc).map(Into::into);
    Some(vec![platform])
}

fn read_mach(bytes: &[u8]) -> Option<Vec<Platform>> {
    let cpus = match Mach::parse(bytes).ok()? {
        Mach::Binary(file) => vec![file.header.cputype],
        Mach::Fat(files) => files.arches().ok()?.iter().map(|arch| arch.cputype).collect(),
    };
    let platform = |cpu| match cpu {
        cputype::CPU_TYPE_X86_64 => Some(Platform::new("darwin", "amd64")),
        cputype::CPU_TYPE_ARM64 => Some(Platform::new("darwin", "arm64")),
        _ => None,
    };
    Some(cpus.into_iter().filter_map(platform).collect())
}

fn read_pe(bytes: &[u8]) -> Option<Vec<Platform>> {
    let cpu = match PeHeader::parse(bytes).ok()?.coff_header.machine {
        pe::COFF_MACHINE_X86_64 => "amd64",
        pe::COFF_MACHINE_ARM64 => "arm64",
        pe::COFF_MACHINE_X86 => "386",
        _ => return None,
    };
    Some(vec![Platform::new("windows", cpu)])
}

/// Reads the ABI from the file name of a Python extension module. A module that uses the stable ABI
/// has none in its name.
fn python_abi(name: &[u8]) -> Option<String> {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\.(?:cpython-|cp)(3\d+t?)-").expect("the pattern is a constant")
    });
    Some(format!("cp{}", String::from_utf8_lossy(&TAG.captures(name)?[1])))
}

/// Returns a Node addon's ABI, and whether the addon needs a specific ABI without naming it. An
/// addon registers itself either through N-API, which is stable, or through one of the symbols
/// below.
fn node_abi(bytes: &[u8]) -> (Option<String>, bool) {
    static SYMBOL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"node_register_module_v([0-9]+)|node_module_register")
            .expect("the pattern is a constant")
    });
    let numbers: Vec<_> = SYMBOL.captures_iter(bytes).map(|symbol| symbol.get(1)).collect();
    let abi = numbers.iter().flatten().next();
    let abi = abi.map(|number| format!("node{}", String::from_utf8_lossy(number.as_bytes())));
    let unnumbered = abi.is_none() && !numbers.is_empty();
    (abi, unnumbered)
}
