#!/usr/bin/env bash
# Three hosts in network namespaces, joined by a bridge of their own. It needs root.
#
#   hosts.sh up | down
#   hosts.sh [SSH OPTION...] HOST COMMAND...     stands in for ssh
#
# The hosts are named $HOSTS1 to $HOSTS3.
set -euo pipefail
: "${HOSTS:?must be the start of the names of the hosts}"

case $1 in
up)
    ip netns add "${HOSTS}switch"
    ip -n "${HOSTS}switch" link add bridge up type bridge
    for n in 1 2 3; do
        ip netns add "$HOSTS$n"
        mkdir -p "/etc/netns/$HOSTS$n"
        printf '%s\n' "127.0.0.1 localhost" "10.77.0.1 ${HOSTS}1" "10.77.0.2 ${HOSTS}2" "10.77.0.3 ${HOSTS}3" \
            > "/etc/netns/$HOSTS$n/hosts"
        ip -n "${HOSTS}switch" link add "port$n" type veth peer name eth0 netns "$HOSTS$n"
        ip -n "${HOSTS}switch" link set "port$n" master bridge up
        ip -n "$HOSTS$n" address add "10.77.0.$n/24" dev eth0
        ip -n "$HOSTS$n" link set eth0 up
        ip -n "$HOSTS$n" link set lo up
    done
    ;;
down)
    for name in "$HOSTS"{1,2,3,switch}; do
        ip netns pids "$name" | xargs --no-run-if-empty kill -KILL || true
        ip netns delete "$name" || true
        rm -rf "/etc/netns/$name"
    done
    ;;
*)
    while [[ $1 == -* ]]; do shift; done
    host=$1
    shift
    # Its own name and shared memory, so that MPI must use the network.
    exec ip netns exec "$host" unshare --uts sh -c "hostname $host && mount -t tmpfs shm /dev/shm && $*"
    ;;
esac
