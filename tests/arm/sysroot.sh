#!/bin/sh
# Unpacks Debian's arm64 libraries into the folder $1, for a cross build and for QEMU. It installs nothing, since some
# of them conflict with the machine's own.
set -eu
work=$1.work
rm -rf "$work"
mkdir -p "$work/root" "$work/lists/partial" "$work/archives/partial"
apt_get() {
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root -o Debug::NoLocking=1 \
    -o Dir::State::status=/dev/null -o Dir::State::lists="$work/lists" -o Dir::Cache="$work" \
    -o Dir::Cache::archives=archives -o Dir::Etc::parts="$work/root" "$@"
}
apt_get update
# shellcheck disable=SC2046
apt_get install --download-only --no-install-recommends $(sh "$(dirname "$0")/../../.ci/install" libraries | sed s/libdnnl-dev//)
for package in "$work"/archives/*.deb; do dpkg-deb -x "$package" "$work/root"; done

# Links must stay inside it. Debian makes OpenBLAS's as it installs.
find "$work/root" -lname '/*' | while read -r link; do ln -sfnr "$work/root$(readlink "$link")" "$link"; done
cd "$work/root/usr"
ln -sfr lib/aarch64-linux-gnu/openblas-openmp/*.so* lib/aarch64-linux-gnu
ln -sfr include/aarch64-linux-gnu/openblas-openmp/*.h include/aarch64-linux-gnu
mv "$work/root" "$1"
rm -rf "$work"
