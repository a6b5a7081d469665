# shellcheck shell=bash disable=SC2034  # Read by the scripts and tests that load this file.
# Who is where in the lab. The far side answers on every address of FAR_NETWORKS.

LAB=/run/lab
LAB_USER=tester
LAB_UID=4100

HOST4=192.0.2.1 HOST6=2001:db8::1
GATEWAY4=192.0.2.2 GATEWAY6=2001:db8::2
FAR_NETWORKS=(198.51.100.0/24 203.0.113.0/24 10.20.0.0/16 2001:db8:1::/48 fd00:20::/32)

DNS4=198.51.100.53 DNS6=2001:db8:1::53
ALLOWED4=203.0.113.10 ALLOWED6=2001:db8:1::10
OTHER4=203.0.113.11 OTHER6=2001:db8:1::11
DENIED4=203.0.113.66 DENIED6=2001:db8:1::66
PRIVATE4=10.20.0.10 PRIVATE6=fd00:20::10
