#!/usr/bin/env bash
# Boots a copy of the disk in the folder $1 under software emulation, and runs checks.sh there on the last commit.
# With STAY=1 the guest stays up afterwards. It has a root shell on the socket $1/shell.
set -euo pipefail
folder=$1
share=$folder/share
disk=$folder/guest.img
previous_release=0ea715a

rm -rf "$share"
mkdir -p "$share"/{old,new} "$folder/root"
git archive "$previous_release" | tar -x -C "$share/old"
git archive HEAD | tar -x -C "$share/new"
cp -r tests/guest "$share/scripts"
for clone in old new; do
  .venv/bin/pip download --quiet --python-version 3.11 --only-binary :all: --dest "$share/wheels" hatchling "$share/$clone"
done

cp --sparse=always "$folder/debian.img" "$disk"
unshare --mount --net sh -ec 'mount -o loop "$1" "$3"; mount --bind "$2" "$3/mnt"
  chroot "$3" env -i PATH=/usr/bin /mnt/scripts/warm.sh' - "$disk" "$share" "$folder/root"

kernel=(root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off systemd.unit=multi-user.target
  systemd.mask=serial-getty@ttyS0.service systemd.debug_shell=ttyS1
  systemd.run=/mnt/scripts/checks.sh systemd.wants=kernel-command-line.service)
[ -z "${STAY:-}" ] || kernel+=(systemd.run_success_action=none systemd.run_failure_action=none)

# The processor has no AVX. Its clock counts 2 ns an instruction, so that no timeout depends on how busy the host is.
qemu-system-x86_64 -accel tcg -cpu Nehalem -smp 1 -icount shift=1 -rtc clock=vm -m 2G \
  -nic none -display none -no-reboot -serial stdio -serial "unix:$folder/shell,server,nowait" \
  -drive "file=$disk,format=raw,if=virtio,cache=unsafe" \
  -virtfs "local,path=$share,mount_tag=share,security_model=none,readonly=on" \
  -kernel "$folder/vmlinuz" -initrd "$folder/initrd.img" -append "${kernel[*]}" </dev/null | tee "$folder/log"
grep -E '^(All steps passed|Failed:)' "$folder/log" | head -n 1 | grep -q ^All # steps run by hand later do not count
