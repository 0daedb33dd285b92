#!/bin/bash
# Process 1 of a test host, in mount and pid namespaces of its own: its accounts,
# homes and temporary directories exist nowhere else. It ends when its stdin
# closes, and takes every process of the host with it.
#
# Usage: boot.sh DIRECTORY FRAMEWORKS
set -eu

mount --bind "$1" /mnt
cd /mnt
# The Python that has PyTorch, where every account can reach it.
mkdir frameworks
[ ! -d "$2" ] || mount --bind -o ro "$2" frameworks
mkdir -p home/tester home/neighbour home/from-ldap tmp extrausers
chown 4001:4001 home/tester
chown 4002:4002 home/neighbour
chown 4003:4003 home/from-ldap
chmod 1777 tmp

cat >passwd <<END
root:*:0:0::/root:/bin/sh
sshd:*:100:65534::/run/sshd:/usr/sbin/nologin
tester:*:4001:4001::/home/tester:/bin/bash
neighbour:*:4002:4002::/home/neighbour:/bin/bash
END
# Known only to an NSS module, as an LDAP account is.
echo 'from-ldap:*:4003:4003::/home/from-ldap:/bin/bash' >extrausers/passwd
printf 'passwd: files extrausers\ngroup: files\nhosts: files\n' >nsswitch.conf

mount --bind passwd /etc/passwd
mount --bind nsswitch.conf /etc/nsswitch.conf
mount --bind extrausers /var/lib/extrausers
mount --bind home /home
mount --bind tmp /tmp
# A /dev of its own, without any real GPU that this machine has.
mkdir dev
mount -t tmpfs -o mode=755 tmpfs dev
cp -ax /dev/. dev
rm -rf dev/nvidia* dev/kfd dev/dxg
mount --bind /dev/pts dev/pts
mount --move dev /dev
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/sshd
# Nor is any Slurm that this machine belongs to. slurm.sh undoes this.
for program in /usr/bin/{squeue,sinfo,scontrol}; do
    [ ! -e "$program" ] || mount --bind /dev/null "$program"
done
# Whatever limits the tests run under are not this host's.
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup

# The stand-in driver's files.
mkdir driver
mount --bind driver /proc/driver

echo booted
read -r _ || true
