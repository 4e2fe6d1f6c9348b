//! Reads one text file of any form. The form may change from line to line, as it does in a ticket.

use std::io::Read;

use serde_json::Value;

use super::entries::{Entries, Entry};
use super::header::{self, Header, Moment};
use super::ledger::{Ledger, Seen, Site, pod_key};
use super::role::Role;
use super::sighting::{self, Kind};
use super::stream::Stream;
use super::{Problem, json, objects, yaml};
use crate::message::explanation::NodeFinding;
use crate::message::identity::is_name;
use crate::message::pattern::find;
use crate::message::{self, plain};
use crate::model::cause::Cause;
use crate::model::logs::Origin;
use crate::model::pod::PodRef;
use crate::model::report::Failure;
use crate::redact::Redacted;

/// A file of more entries than this is a log, and not a message that someone wants explained.
const MAX_PASTED_ENTRIES: usize = 12;

/// What an entry's surroundings say of it, beyond its message.
#[derive(Debug, Default, Clone)]
pub struct Facts {
    pub origin: Option<Origin>,
    pub node: Option<String>,
    pub pod: PodRef,
    pub count: Option<u64>,
    pub first: Option<Moment>,
    pub last: Option<Moment>,
    pub in_rollout: bool,
}

pub fn read(
    name: &str,
    role: Role,
    head: &[u8],
    source: &mut dyn Read,
    ledger: &mut Ledger,
) -> Result<(), Problem> {
    if head.is_empty() && role == Role::Named {
        ledger.note(format!("{name} is empty"));
    }
    let mut stream = Stream::new(head, source)?;
    let mut scanner = Scanner::new(name, role, ledger);
    let mut items = yaml::Items::default();
    let mut scan = || loop {
        let next = stream.peek(64)?;
        if matches!(next.first(), Some(b'{' | b'['))
            && json::starts(next)
            && !scanner.entries.expects_more()
        {
            json::read(&mut stream, |object| scanner.json(object))?;
            continue;
        }
        let Some(line) = stream.line()? else { return Ok(()) };
        if !items.take(&line, &mut |object| scanner.yaml(object))? {
            scanner.line(&line);
        }
    };
    let result = scan();
    items.flush(&mut |object| scanner.yaml(object));
    scanner.finish();
    result
}

pub struct Scanner<'a> {
    entries: Entries,
    file: File<'a>,
}

struct File<'a> {
    name: &'a str,
    role: Role,
    ledger: &'a mut Ledger,
    /// Stands for the node of whatever in the file names none.
    site: String,
    /// The pod and the node that `oc describe` is describing.
    described: (PodRef, Option<String>),
    /// Whose log it seems to be, where the path does not say.
    writer: Option<&'static str>,
    first_entries: Vec<Entry>,
    /// The program and the sandbox of the journal's last failure.
    last_failure: (String, Option<String>),
    entries: usize,
}

impl<'a> Scanner<'a> {
    fn new(name: &'a str, role: Role, ledger: &'a mut Ledger) -> Self {
        ledger.start_file();
        // Everything in a sosreport is of one node.
        let root = ["var/log/", "sos_commands/"]
            .iter()
            .find_map(|it| name.rfind(it))
            .map(|at| &name[..at]);
        let site = match (&role, root) {
            (_, Some(root)) => format!("root {root}"),
            (Role::DaemonLog { pod, .. }, _) => pod.clone(),
            _ => format!("file {name}"),
        };
        let file_name = name.rsplit('/').next().unwrap_or(name);
        let writers = [
            ("kubelet", "kubelet"),
            ("multus", "multus-daemon"),
            ("ovn-controller", "ovn-controller"),
            ("ovnkube", "ovnkube"),
        ];
        let writer = match role {
            Role::DaemonLog { daemon, .. } => Some(daemon),
            _ => writers.iter().find(|(word, _)| file_name.contains(word)).map(|it| it.1),
        };
        let file = File {
            name,
            role,
            ledger,
            site,
            described: Default::default(),
            writer,
            first_entries: Vec::new(),
            last_failure: Default::default(),
            entries: 0,
        };
        Self { entries: Entries::default(), file }
    }

    fn line(&mut self, line: &str) {
        let Self { entries, file } = self;
        if line.starts_with("Name: ") {
            entries.flush(&mut |entry| file.entry(entry));
        }
        if line.starts_with('N') {
            file.describe(line);
        }
        entries.line(line, &mut |entry| file.entry(entry));
    }

    /// A journal's line, already taken apart.
    pub fn line_of(&mut self, line: &Entry) {
        let Entry { stamp, host, program, text, .. } = line;
        let header = Header { stamp, host, program, body: text, partial: false };
        self.entries.headed(&header, &mut |entry| self.file.entry(entry));
    }

    fn json(&mut self, bytes: &[u8]) {
        // The rest of a value of several lines has none of the words that the first one has.
        let continues = || self.entries.is_in_block();
        let is_small_paste = self.file.role == Role::Named && self.file.entries == 0;
        self.file.entries += 1;
        if !(is_small_paste
            || sighting::may_matter(bytes)
            || continues()
            || objects::has_context(bytes))
        {
            return;
        }
        match serde_json::from_slice(bytes) {
            Ok(object) => objects::read(&object, self),
            Err(_) => self.damaged(&String::from_utf8_lossy(bytes)),
        }
    }

    fn yaml(&mut self, text: &str) {
        // YAML folds long lines, so only single words are sure to be found.
        let words = ["andbox", "andBox", "Network", "assigned", "service"];
        if words.iter().any(|word| text.contains(word)) || objects::has_context(text.as_bytes()) {
            match serde_saphyr::from_str::<Value>(text) {
                Ok(object) => objects::read(&object, self),
                Err(_) => self.damaged(text),
            }
        }
    }

    /// An object that was cut short or wrapped still has its message in it.
    fn damaged(&mut self, text: &str) {
        let has = |key: &str| text.contains(key);
        let is_report = has("\"schema\"") && (has("\"failures\"") || has("\"findings\""));
        if is_report || has("podsonde-timeline") {
            return self.error("it is a report that is damaged or cut short");
        }
        if text.lines().count() > 1 && sighting::may_matter(text.as_bytes()) {
            let name = self.file.name;
            let note = format!("an object in {name} does not parse, and was read as plain text");
            self.file.ledger.note(note);
        }
        for line in text.lines() {
            self.line(line);
        }
    }

    pub fn entry(&mut self, entry: &Entry) {
        self.file.entry(entry);
    }

    pub fn record(&mut self, kind: Kind, entry: &Entry, facts: Facts) {
        self.file.record(kind, entry, facts);
    }

    pub fn place(&mut self, namespace: &str, pod: &str, node: &str) {
        self.file.ledger.place(pod_key(namespace, pod), node);
    }

    pub fn report(&mut self, failures: Vec<Failure>, findings: Vec<NodeFinding>) {
        self.file.ledger.report(failures, findings);
    }

    pub fn error(&mut self, reason: &str) {
        let text = format!("cannot read {}: {reason}", self.file.name);
        if self.file.role == Role::Named {
            self.file.ledger.error(text)
        } else {
            self.file.ledger.note(text)
        }
    }

    fn finish(mut self) {
        let file = &mut self.file;
        self.entries.flush(&mut |entry| file.entry(entry));
        let guess = (file.role == Role::Named).then_some("multus-daemon");
        file.ledger.end_file(file.writer.or(guess).filter(|writer| *writer != "kubelet"));
        if file.entries <= MAX_PASTED_ENTRIES && file.described.0.name.is_none() {
            let entries = std::mem::take(&mut file.first_entries);
            for entry in &entries {
                file.pasted(entry, entries.len());
            }
        }
    }
}

impl File<'_> {
    fn describe(&mut self, line: &str) {
        let Some((key, value)) = line.split_once(": ") else { return };
        let value = value.trim().split('/').next().filter(|it| is_name(it)).map(str::to_owned);
        match key {
            "Name" => self.described = (PodRef { name: value, ..PodRef::default() }, None),
            "Namespace" => self.described.0.namespace = value,
            "Node" => self.described.1 = value,
            _ => {}
        }
    }

    fn entry(&mut self, entry: &Entry) {
        self.entries += 1;
        if self.entries <= MAX_PASTED_ENTRIES && self.role == Role::Named {
            self.first_entries.push(entry.clone());
        }
        if self.entries == 1 && !entry.host.is_empty() && self.site.starts_with("root ") {
            self.ledger.place(self.site.clone(), &entry.host);
        }
        if let Some(kind) = sighting::kind(entry) {
            self.record(kind, entry, self.facts(entry));
        }
    }

    /// A message that no log or event vouches for, in case the input has nothing else.
    fn pasted(&mut self, entry: &Entry, entries: usize) {
        let lower = entry.text.to_lowercase();
        let is_error =
            ["error", "fail", "cannot", "unable"].iter().any(|word| lower.contains(word));
        let is_routine = entry.stamp.starts_with('I')
            || entry.text.starts_with('I') && header::split(&entry.text).is_some();
        let wanted = match message::parse(&entry.text).cause {
            _ if is_routine || lower.contains("normal  ") || lower.contains("<nil>") => false,
            Cause::Unknown | Cause::NotNetwork => {
                entries == 1 && (is_error || entry.stamp.is_empty() && lower.contains(": "))
            }
            _ => entry.stamp.is_empty() || entries <= 3,
        };
        if wanted {
            let seen = self.seen(entry, self.facts(entry));
            self.ledger.last_resort(seen);
        }
    }

    fn facts(&self, entry: &Entry) -> Facts {
        let inner = header::split(&entry.text).map(|header| header.stamp);
        let stamps = [Some(entry.stamp.as_str()), inner].into_iter().flatten();
        let moments = stamps.filter_map(|stamp| Moment::parse(stamp, self.ledger.now));
        let mut facts = Facts {
            origin: sighting::origin_of(&entry.program),
            node: Some(entry.host.clone()).filter(|host| !host.is_empty()),
            first: moments.min_by_key(|moment| moment.yearless),
            ..Facts::default()
        };
        if facts.origin.is_none() {
            super::rows::read(&plain::one_line(&entry.text, false), &mut facts);
        }
        if facts.origin == Some(Origin::Event) && facts.pod.name.is_none() {
            facts.pod = self.described.0.clone();
            facts.node = facts.node.or_else(|| self.described.1.clone());
        }
        facts
    }

    fn record(&mut self, kind: Kind, entry: &Entry, facts: Facts) {
        match kind {
            Kind::Placement => self.placement(&plain::one_line(&entry.text, false)),
            // A journal's other programs, the kubelet among them, do not set up pods' networks.
            Kind::DaemonError if !entry.program.is_empty() || facts.origin.is_some() => {}
            Kind::DaemonError if self.role == Role::Member && self.writer.is_none() => {}
            Kind::DaemonError => {
                if let Some(node) = find(&entry.text, "spec.nodeName%3D~&") {
                    self.ledger.place(self.site.clone(), node.run);
                }
                self.guess_writer(&entry.text);
                let seen = self.seen(entry, facts);
                self.ledger.daemon_error(seen);
            }
            Kind::Failure | Kind::Echo if self.repeats_last_failure(kind, entry) => {}
            Kind::Failure | Kind::Echo | Kind::NotReady => {
                let seen = self.seen(entry, facts);
                let is_whole =
                    seen.parsed.pod.name.is_some() && seen.parsed.cause != Cause::Unknown;
                if kind == Kind::Failure && is_whole && !entry.program.is_empty() {
                    self.last_failure = (entry.program.clone(), seen.parsed.sandbox_id.clone());
                }
                // Of the lines that only may be about a sandbox, one that says nothing is not.
                let vague = seen.parsed.cause == Cause::Unknown
                    && (kind == Kind::NotReady
                        || seen.origin == Origin::Daemon && seen.parsed.pod.name.is_none());
                if !vague {
                    self.ledger.failure(seen, kind != Kind::Failure);
                }
            }
        }
    }

    /// The kubelet logs each failure four times, and parsing is the slow part.
    fn repeats_last_failure(&self, kind: Kind, entry: &Entry) -> bool {
        let (program, sandbox) = &self.last_failure;
        (kind == Kind::Echo || *program == entry.program)
            && sandbox.as_ref().is_some_and(|id| {
                memchr::memmem::find(entry.text.as_bytes(), id.as_bytes()).is_some()
            })
    }

    fn guess_writer(&mut self, text: &str) {
        let signs = [
            ("*v1.CSIDriver", "kubelet"),
            ("*v1.RuntimeClass", "kubelet"),
            ("kubelet_node_status", "kubelet"),
            ("k8s.ovn.org", "ovnkube"),
            ("|reconnect|", "ovn-controller"),
            ("|rconn", "ovn-controller"),
        ];
        self.writer =
            self.writer.or_else(|| signs.iter().find(|it| text.contains(it.0)).map(|it| it.1));
    }

    fn placement(&mut self, text: &str) {
        if let Some(node) = find(text, "pod watch for node \"~\"") {
            self.ledger.place(self.site.clone(), node.run);
        } else if let Some((_, rest)) = text.split_once("Successfully assigned ")
            && let [pod, "to", node, ..] = rest.split(' ').collect::<Vec<_>>()[..]
            && let Some((namespace, pod)) = pod.split_once('/')
        {
            self.ledger.place(pod_key(namespace, pod), node);
        }
    }

    fn seen(&self, entry: &Entry, facts: Facts) -> Seen {
        let message = Redacted::new(&entry.text);
        let mut parsed = message::parse_redacted(&message);
        parsed.pod = PodRef {
            namespace: facts.pod.namespace.or(parsed.pod.namespace),
            name: facts.pod.name.or(parsed.pod.name),
            uid: facts.pod.uid.or(parsed.pod.uid),
        };
        let quoted_node = || {
            let line = message.contains("observed").then(|| plain::one_line(&message, false))?;
            Some(find(&line, "on node \"~\" observed")?.run.to_owned())
        };
        let node = facts.node.or_else(quoted_node).filter(|node| is_name(&node.to_lowercase()));
        let has = |words: &[&str]| words.iter().any(|word| message.contains(word));
        let origin = facts.origin.unwrap_or_else(|| match self.role {
            Role::DaemonLog { .. } => Origin::Daemon,
            _ if entry.stamp.is_empty() => Origin::Pasted,
            _ if has(&["level=", "RunPodSandbox for"]) => Origin::Runtime,
            _ if has(&["rpc error", "network not ready"]) => Origin::Kubelet,
            _ => Origin::Daemon,
        });
        Seen {
            site: node.map_or_else(
                || Site::Unnamed(self.site.clone()),
                |it| Site::Node(it.to_lowercase()),
            ),
            origin,
            first: facts.first.or(facts.last),
            last: facts.last.or(facts.first),
            count: facts.count.unwrap_or(1).max(1),
            in_rollout: facts.in_rollout,
            parsed,
            message,
        }
    }
}
