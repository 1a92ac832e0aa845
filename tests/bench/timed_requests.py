"""Prints the median time of 1,000 requests in milliseconds, and then waits for its input to end."""

import statistics
import sys
import time
from http.client import HTTPConnection
from urllib.request import urlopen

way, host = sys.argv[1:]
kept = HTTPConnection(host)


def request() -> float:
    start = time.perf_counter()
    if way == "proxy":
        urlopen(f"http://{host}/v2/").read()
    else:
        connection = kept if way == "open" else HTTPConnection(host)
        connection.request("GET", "/v2/")
        connection.getresponse().read()
    return (time.perf_counter() - start) * 1000


print(statistics.median(request() for _ in range(1000)), flush=True)
sys.stdin.read()
