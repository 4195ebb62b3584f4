#!/bin/sh
# Installs the proxies that benchmarks/proxy.py compares turntap with, each in its own environment.
# mitmproxy needs Python 3.12 or later: PYTHON=python3.12 sh benchmarks/proxy_peers.sh
# nginx comes from the system: `apt install nginx-light`.
set -eu
home="${TURNTAP_PEERS:-$HOME/.cache/turntap-bench}"

install() {
    "${PYTHON:-python3}" -m venv --clear "$home/$1"
    "$home/$1/bin/pip" install --quiet "$2"
}

install mitmproxy "mitmproxy>=12"
install litellm "litellm[proxy]"
