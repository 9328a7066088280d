#!/busybox/busybox sh
# The guest's first process. /settings and /shares come from machine.py.
/busybox/busybox --install -s /busybox
export PATH=/busybox
mkdir -p /proc /sys /dev /run /tmp /var /etc
chmod 1777 /tmp
ln -s /run /var/run
for folder in bin sbin lib lib64; do ln -s usr/$folder /$folder; done
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
for module in $(cat /modules/order); do
  insmod /modules/$module $([ $module = mac80211_hwsim.ko ] && echo radios=0)
done
while read -r tag cache folder; do
  mkdir -p "$folder"
  mount -t 9p -o trans=virtio,msize=512000,cache=$cache $tag "$folder"
done < /shares
. /settings
export PATH="$TOOLS/sbin:$TOOLS/usr/sbin:/busybox:/usr/bin" HOME=/tmp
export LD_LIBRARY_PATH="$TOOLS/lib/x86_64-linux-gnu:$TOOLS/usr/lib/x86_64-linux-gnu"
ip link set lo up
cd "$CHECKOUT"
"$PYTHON" -m tests.jetson.lab.guest "$JOBS"
poweroff -f
