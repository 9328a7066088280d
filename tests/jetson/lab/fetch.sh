#!/bin/bash
# Unpacks Debian 12's QEMU, 6.12 kernel and Wi-Fi tools into the current folder. Installs nothing.
set -euo pipefail
mkdir -p apt/lists/partial apt/archives/partial root kernel modules
apt=(-o Dir::State::lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt" -o Debug::NoLocking=1)
apt-get -qq "${apt[@]}" update
apt-get -qq "${apt[@]}" -y --download-only --reinstall --no-install-recommends install \
  qemu-system-x86 qemu-system-data seabios iw hostapd wpasupplicant busybox-static kmod
for package in apt/archives/*.deb; do dpkg -x "$package" root; done
image=$(apt-cache "${apt[@]}" depends linux-image-6.12-amd64 | awk '/Depends/ && !n++ {print $2}')
apt-get -qq "${apt[@]}" download "$image"
dpkg -x linux-image-*.deb kernel
version=$(ls kernel/lib/modules)
for tool in depmod modprobe; do ln -sf kmod root/bin/$tool; done
root/bin/depmod -b kernel "$version"
root/bin/modprobe -C /dev/null -d kernel -S "$version" --show-depends -a \
  9p 9pnet_virtio mac80211_hwsim | awk '$1 == "insmod" && !seen[$2]++ {print $2}' |
  while read -r module; do
    xz -dc "$module" > "modules/$(basename "$module" .xz)"
    basename "$module" .xz
  done > modules/order
mv kernel/boot/vmlinuz-* vmlinuz
rm -rf apt kernel linux-image-*.deb
