"""Fetches a URL with each of Python's usual clients, none of which is told about a proxy."""

import asyncio
import sys
import urllib.request

import aiohttp
import httpx
import requests


async def with_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.get(url) as response:
        return await response.text()


for name, get in {
    "urllib": lambda url: urllib.request.urlopen(url).read().decode(),
    "requests": lambda url: requests.get(url).text,
    "httpx": lambda url: httpx.get(url).text,
    "aiohttp": lambda url: asyncio.run(with_aiohttp(url)),
}.items():
    try:
        print(f"{name}: {get(sys.argv[1]).strip()}")
    except (OSError, httpx.HTTPError) as error:
        print(f"{name}: {error}")
