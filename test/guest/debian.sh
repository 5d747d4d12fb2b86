#!/bin/sh
# Sourced. Sets $suite to this machine's Debian release, and $mirror to where apt gets it.
suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
# shellcheck disable=SC2016 # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $suite" | head -n 1)
if [ -z "$mirror" ]; then
    echo "$0: apt knows no Debian mirror for $suite; run apt-get update" >&2
    exit 1
fi
