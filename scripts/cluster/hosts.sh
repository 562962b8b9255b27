#!/bin/bash
# Runs ranks.sh over TCP between four hosts, which are network namespaces on one bridge. Open MPI only.
# shellcheck source=scripts/cluster/common.sh
. "$(dirname "$0")/common.sh"
isolate
enter_scratch

hosts=(10.99.0.1 10.99.0.2 10.99.0.3 10.99.0.4)
ip link add name switch type bridge
ip address add 10.99.0.254/24 dev switch
ip link set switch up
for host in "${hosts[@]}"; do
    ip netns add "$host"
    ip link add name "port${host##*.}" type veth peer name eth0 netns "$host"
    ip link set "port${host##*.}" master switch up
    ip -n "$host" address add "$host/24" dev eth0
    ip -n "$host" link set eth0 up
    ip -n "$host" link set lo up
done

# What mpirun calls in place of ssh.
cat >enter <<'END'
#!/bin/sh
host=$1
shift
exec ip netns exec "$host" unshare --uts sh -c "hostname host${host##*.}; $*"
END
chmod +x enter

bash "$project/scripts/cluster/ranks.sh" "$program" mpirun --host "$(printf '%s:4,' "${hosts[@]}" | sed 's/,$//')" \
    --mca plm_rsh_agent "$PWD/enter" --mca plm_rsh_no_tree_spawn 1 --mca pml ob1 --mca btl self,tcp \
    --mca btl_tcp_if_include 10.99.0.0/24 --mca oob_tcp_if_include 10.99.0.0/24 --mca rtc ^hwloc

for host in "${hosts[@]}"; do
    sent=$(ip netns exec "$host" cat /sys/class/net/eth0/statistics/tx_bytes)
    [ "$sent" -gt 10000000 ] || fail "$host sent only $sent bytes, so the ranks did not use the network"
    echo "ok: $host sent $((sent / 1000000)) MB"
done
