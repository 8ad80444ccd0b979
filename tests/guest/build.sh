#!/usr/bin/env bash
# Builds a Debian 12 disk in the folder $1, with every package that the manual installs: the guest has no network.
set -euo pipefail
root=$1/root
packages=linux-image-amd64,dbus,sudo,curl,python3-venv,mosquitto,mosquitto-clients,prometheus,prometheus-alertmanager

rm -rf "$root"
mkdir -p "$root"
debootstrap --include="$packages" bookworm "$root"
echo guest >"$root/etc/hostname"
echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
echo 'share /mnt 9p ro,trans=virtio,msize=512000' >"$root/etc/fstab"
printf '[global]\nno-index = true\nfind-links = /mnt/wheels\n' >"$root/etc/pip.conf"
systemctl --root="$root" disable prometheus prometheus-alertmanager

cp -L "$root/vmlinuz" "$root/initrd.img" "$1"
mkfs.ext4 -q -F -d "$root" "$1/debian.part" 6G
mv "$1/debian.part" "$1/debian.img"
rm -rf "$root"
