#!/bin/sh
# Gives a test host's sysfs an AMD card, for tests only. Run it there, as root.
#
# Usage: amdgpu.sh CARD BUS PERCENT [PID]     BUS is in hexadecimal; PID holds 1 GiB
set -eu

mountpoint -q /sys/class || mount -t tmpfs tmpfs /sys/class
device=/sys/class/drm/card$1/device
sensors=$device/hwmon/hwmon$1
node=/sys/class/kfd/kfd/topology/nodes/$((9 - $1))
mkdir -p "$sensors" "$node" "/sys/class/drm/card$1-DP-1/device"

echo disconnected >"/sys/class/drm/card$1-DP-1/status"
echo 0x1002 >"$device/vendor"
printf 'DRIVER=amdgpu\nPCI_ID=1002:740F\nPCI_SLOT_NAME=0000:%s:00.0\n' "$2" >"$device/uevent"
echo "Stand-in Instinct" >"$device/product_name"
echo "00000000000000$2" >"$device/unique_id"
echo "$3" >"$device/gpu_busy_percent"
echo $((64 << 30)) >"$device/mem_info_vram_total"
echo $((1 << 30)) >"$device/mem_info_vram_used"
echo junction >"$sensors/temp2_label"
echo 51000 >"$sensors/temp2_input"
echo 120500000 >"$sensors/power1_input"

echo "700$1" >"$node/gpu_id"
printf 'simd_count 416\nlocation_id %d\ndomain 0\n' $((0x$2 << 8)) >"$node/properties"
if [ $# = 4 ]; then
    mkdir -p "/sys/class/kfd/kfd/proc/$4"
    echo $((1 << 30)) >"/sys/class/kfd/kfd/proc/$4/vram_700$1"
fi
