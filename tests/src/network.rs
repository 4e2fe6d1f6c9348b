//! The steps that wire a node: cables to a switch outside it, Open vSwitch, addresses and DNS.

use std::process::Command;

use crate::sandbox::in_namespaces;
use crate::{Node, Sandbox, Service, program, wait_for};

pub const GATEWAY: &str = "192.0.2.1";
pub const API_ADDRESS: &str = "192.0.2.5";
pub const NODE_ADDRESS: &str = "192.0.2.10";
pub const UPSTREAM_DNS: &str = "192.0.2.53";
pub const API_NAME: &str = "api-int.lab.example.com";

/// Where Open vSwitch forwards packets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Datapath {
    Userspace,
    /// Needs the `openvswitch` module, so it is for the VM.
    Kernel,
}

impl Datapath {
    /// The value of a bridge's `datapath_type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Userspace => "netdev",
            Self::Kernel => "system",
        }
    }
}

impl Node {
    /// The world beyond the node. Its bridge `switch` has the gateway's, the API's and the upstream DNS's address.
    pub fn outside(&self) -> &Sandbox {
        self.outside.get_or_init(|| {
            let outside = Sandbox::new("outside");
            let addresses = [GATEWAY, API_ADDRESS, UPSTREAM_DNS]
                .map(|ip| format!("address add {ip}/24 dev switch\n"));
            outside.ip(&format!(
                "link add switch address 02:00:00:00:00:01 up type bridge\n{}",
                addresses.concat()
            ));
            outside
        })
    }

    /// Adds the NIC `name`, which is up. Its far end is the port `sw-NAME` of the switch outside.
    pub fn cable(&self, name: &str) {
        let outside = self.outside();
        let mut add = Command::new(program("ip"));
        add.args([
            "link",
            "add",
            name,
            "up",
            "type",
            "veth",
            "peer",
            "name",
            &format!("sw-{name}"),
        ]);
        // The far namespace is named by a PID that only the test's own PID namespace has.
        let added = in_namespaces(self.pid(), &["net"], || {
            add.args(["netns", &outside.pid().to_string()]).status()
        });
        assert!(added.is_ok_and(|status| status.success()), "cannot add the veth {name}");
        // The userspace datapath forwards a packet without finishing its offloaded checksum.
        outside.sh(&format!("ethtool -K sw-{name} tx off; ip link set sw-{name} master switch up"));
        self.wait_for_carrier(name, true);
    }

    /// Plugs in or pulls the cable of a NIC, at the switch's end.
    pub fn carrier(&self, name: &str, up: bool) {
        self.outside().ip(&format!("link set sw-{name} {}", if up { "up" } else { "down" }));
        self.wait_for_carrier(name, up);
    }

    fn wait_for_carrier(&self, name: &str, up: bool) {
        wait_for(&format!("the carrier of {name} to change"), || {
            let state = self.read(&format!("/sys/class/net/{name}/operstate"));
            if (state.trim() == "up") == up { Ok(()) } else { Err(state) }
        });
    }

    /// Gives `interface` the node's address and the default route.
    pub fn configure_address(&self, interface: &str) {
        self.ip(&format!(
            "link set {interface} up
             address add {NODE_ADDRESS}/24 dev {interface}
             route add default via {GATEWAY} dev {interface} metric 48"
        ));
    }

    /// Starts Open vSwitch with an empty database; `ovs-vsctl` and `ovs-appctl` then work in [`Sandbox::sh`].
    pub fn start_ovs(&self) {
        // With the userspace datapath the kernel also sees a member's packets, and would answer ARP there.
        self.net_sysctl("ipv4/conf/all/arp_ignore", "1");
        let schema = program("ovs-vsctl").with_file_name("../share/openvswitch/vswitch.ovsschema");
        self.sh(&format!(
            "mkdir -p /run/openvswitch; ovsdb-tool create /run/lab/conf.db '{}'",
            schema.display()
        ));
        self.start(Service::Ovsdb);
        self.start(Service::Vswitchd);
    }

    /// OpenShift's layout: `br-ex` > patch ports > `br-phy` > balance-slb `ovs-bond` of `eth0` and `eth1`.
    pub fn slb_uplink(&self, datapath: Datapath) {
        self.start_ovs();
        self.cable("eth0");
        self.cable("eth1");
        let bridges = ["br-ex", "br-phy", "br-int"].map(|bridge| {
            format!("-- add-br {bridge} -- set bridge {bridge} datapath_type={} ", datapath.name())
        });
        let patches = [("ex", "phy"), ("phy", "ex")].map(|(near, far)| {
            let port = format!("patch-{near}-to-{far}");
            format!("-- add-port br-{near} {port} -- set interface {port} type=patch options:peer=patch-{far}-to-{near} ")
        });
        self.sh(&format!(
            "ovs-vsctl --timeout=100 -- init {}{} -- br-set-external-id br-ex bridge-uplink patch-ex-to-phy \
             -- add-bond br-phy ovs-bond eth0 eth1 bond_mode=balance-slb",
            bridges.concat(),
            patches.concat()
        ));
        self.configure_address("br-ex");
        wait_for("both members of the bond to be enabled", || {
            let bond = self.sh("ovs-appctl bond/show ovs-bond");
            if bond.matches(": enabled").count() >= 2 && !bond.contains("may_enable: false") {
                Ok(())
            } else {
                Err(bond)
            }
        });
    }

    /// An on-premises node's DNS: a local server that knows `api-int`, listed before an upstream one that does not.
    pub fn start_dns(&self) {
        self.set_records(
            Service::UpstreamDns,
            &format!("host-record=api.lab.example.com,{API_ADDRESS}"),
        );
        self.set_records(Service::NodeDns, &format!("host-record={API_NAME},{API_ADDRESS}"));
        self.write(
            "/etc/resolv.conf",
            format!(
                "# Generated by KNI resolv prepender NM dispatcher script\n\
                 search lab.example.com\nnameserver {NODE_ADDRESS}\nnameserver {UPSTREAM_DNS}\n"
            ),
        );
    }

    /// (Re)starts a DNS server with these lines of dnsmasq configuration. Any other name is NXDOMAIN.
    pub fn set_records(&self, server: Service, configuration: &str) {
        self.home_of(server).write("/run/lab/dnsmasq.conf", format!("{configuration}\n"));
        self.restart(server);
    }

    /// Whether the node's own DNS server knows `api-int`. If not, the name is NXDOMAIN for everyone.
    pub fn publish_api_name(&self, known: bool) {
        let record =
            if known { format!("host-record={API_NAME},{API_ADDRESS}") } else { String::new() };
        self.set_records(Service::NodeDns, &record);
    }
}
