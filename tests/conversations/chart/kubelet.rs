//! The cluster has no node, so this runs plangate as a kubelet would run a pod's container: with the pod's arguments,
//! variables, files and user, on a read-only file system that is made of this machine's programs.

use std::{
    fs::{self, Permissions},
    net::Ipv4Addr,
    os::unix::fs::{PermissionsExt, chown, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use rustix::process::geteuid;
use serde_json::Value;
use tempfile::TempDir;

use super::{
    cluster::Namespace,
    json::{named, select, text},
};
use crate::support::{Answer, Bot, Engine, eventually, get, isolated, program};

/// The parts of this machine that stand in for the image.
const SYSTEM_PATHS: [&str; 7] = ["/usr", "/bin", "/lib", "/lib64", "/etc/ssl", "/etc/alternatives", "/etc/ld.so.cache"];

/// Keeps the persistent volumes, which outlive the pods.
pub struct Node(TempDir);

impl Node {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// The folder that holds the volume of a PersistentVolumeClaim.
    pub fn volume(&self, claim: &str) -> PathBuf {
        let folder = self.0.path().canonicalize().unwrap().join(claim);
        fs::create_dir_all(&folder).unwrap();
        folder
    }

    /// Starts the pod, and waits until its probes pass. `address` must be on loopback.
    pub fn start(&self, namespace: &Namespace, name: &str, address: Ipv4Addr) -> Pod {
        let objects = Objects(namespace.get("pods,secrets,configmaps"));
        let spec = &objects.find("Pod", name)["spec"];
        let container = &spec["containers"][0];
        assert!(container["command"].is_null() && spec["initContainers"].is_null(), "only the image's command can run");

        let mut files = FileSystem::of_image(&spec["securityContext"]);
        let mut mounts = select(container, "volumeMounts.*");
        mounts.sort_by_key(|mount| mount["mountPath"].as_str());
        for mount in mounts {
            self.mount(&mut files, mount, named(&spec["volumes"], &text(&mount["name"])), &objects);
        }

        let container = Container { spec: container.clone(), variables: objects.variables(container, address), files };
        let command = container.command(select(&container.spec, "args.*").into_iter().map(text));
        let process = Bot::start(command, container.files.folder.path().join("log"));
        let pod = Pod { process, container, address };
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            let request = &pod.container.spec[probe]["httpGet"];
            let passes = || pod.get(&text(&request["port"]), &text(&request["path"])).status == 200;
            eventually(&format!("the {probe} of {name} passes"), passes);
        }
        pod
    }

    fn mount(&self, files: &mut FileSystem, mount: &Value, volume: &Value, objects: &Objects) {
        let path = text(&mount["mountPath"]);
        if volume["emptyDir"].is_object() {
            return files.mount_writable(files.new_folder(), &path);
        }
        if let Some(claim) = volume["persistentVolumeClaim"]["claimName"].as_str() {
            return files.mount_writable(self.volume(claim), &path);
        }
        let (source, entries) = match (&volume["secret"], &volume["configMap"]) {
            (secret @ Value::Object(_), _) => (secret, objects.secret(&secret["secretName"])),
            (_, config_map @ Value::Object(_)) => (config_map, objects.config_map(&config_map["name"])),
            _ => panic!("cannot mount {volume}"),
        };
        let entries = match source["items"].as_array() {
            Some(items) => {
                items.iter().map(|item| (text(&item["path"]), entries[&text(&item["key"])].clone())).collect()
            }
            None => entries,
        };
        let folder = files.write_entries(&entries, number(&source["defaultMode"]));
        match mount["subPath"].as_str() {
            Some(name) => files.mount(folder.join(name).canonicalize().unwrap(), &path, "ro"),
            None => files.mount(folder, &path, "ro"),
        }
    }
}

pub struct Pod {
    // Fields are dropped in this order, and the process needs its files until it has stopped.
    process: Bot,
    container: Container,
    address: Ipv4Addr,
}

impl Pod {
    /// Sends a `GET` to the container's port of this name.
    pub fn get(&self, port: &str, path: &str) -> Answer {
        let number = &named(&self.container.spec["ports"], port)["containerPort"];
        get(&format!("http://{}:{number}{path}", self.address))
    }

    /// Does what `kubectl exec POD -- plangate doctor` does.
    #[track_caller]
    pub fn assert_doctor_passes(&self) {
        let output = self.container.command(["doctor".to_owned()]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    }

    /// The pod must exit with success on SIGTERM.
    #[track_caller]
    pub fn stop(mut self) {
        self.process.terminate();
        assert_eq!(self.process.wait_for_exit().code(), Some(0));
    }
}

/// The pods, Secrets and ConfigMaps of a namespace.
struct Objects(Value);

/// The texts of a Secret or a ConfigMap, by key.
type Entries = std::collections::BTreeMap<String, String>;

impl Objects {
    fn find(&self, kind: &str, name: &str) -> &Value {
        let mut objects = select(&self.0, "items.*").into_iter();
        let found = objects.find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
        found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    fn config_map(&self, name: &Value) -> Entries {
        serde_json::from_value(self.find("ConfigMap", &text(name))["data"].clone()).unwrap()
    }

    fn secret(&self, name: &Value) -> Entries {
        let decode = |value| String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap();
        let data = self.find("Secret", &text(name))["data"].as_object().unwrap();
        data.iter().map(|(key, value)| (key.clone(), decode(value))).collect()
    }

    /// The container's variables. An entry of `env` overrides one that comes from `envFrom`.
    fn variables(&self, container: &Value, address: Ipv4Addr) -> Entries {
        let mut variables = Entries::new();
        for source in select(container, "envFrom.*") {
            let entries = match source.get("secretRef") {
                Some(secret) => self.secret(&secret["name"]),
                None => self.config_map(&source["configMapRef"]["name"]),
            };
            let prefix = source["prefix"].as_str().unwrap_or_default();
            variables.extend(entries.into_iter().map(|(key, value)| (format!("{prefix}{key}"), value)));
        }
        for variable in select(container, "env.*") {
            let source = &variable["valueFrom"];
            let value = if source.is_null() {
                variable["value"].as_str().unwrap_or_default().to_owned()
            } else if let Some(reference) = source.get("secretKeyRef") {
                match self.secret(&reference["name"]).remove(&text(&reference["key"])) {
                    Some(value) => value,
                    None if reference["optional"] == true => continue,
                    None => panic!("the Secret lacks the key that {variable} names"),
                }
            } else {
                assert_eq!(source["fieldRef"]["fieldPath"], "status.podIP", "cannot work out {variable}");
                address.to_string()
            };
            variables.insert(text(&variable["name"]), value);
        }
        variables
    }
}

struct Container {
    spec: Value,
    variables: Entries,
    files: FileSystem,
}

impl Container {
    /// Runs plangate with `args`. The mounts exist only in a mount namespace that ends with the process.
    fn command(&self, args: impl IntoIterator<Item = String>) -> Command {
        let FileSystem { user, group, .. } = self.files;
        let mut command = isolated("unshare", self.files.folder.path());
        // Only root can switch users. Anyone else appears as the pod's user in a user namespace.
        let identity = if geteuid().is_root() {
            [format!("--setuid={user}"), format!("--setgid={group}")]
        } else {
            command.arg("--map-root-user");
            [format!("--map-user={user}"), format!("--map-group={group}")]
        };
        command.args(["--mount", "sh", "-c", r#"mount --all --fstab "$0" && exec "$@""#]).arg(self.files.write_fstab());
        command.args(["unshare", "--wd=/home/plangate", "--root"]).arg(self.files.root()).args(identity);
        command.args(["/usr/bin/setpriv", "--no-new-privs"]);
        command.args(["/usr/bin/env", "-i", "PATH=/image:/usr/local/bin:/usr/bin:/bin"]);
        command.args(self.variables.iter().map(|(name, value)| format!("{name}={value}")));
        command.arg("plangate").args(args);
        command
    }
}

/// A container's files: a list of bind mounts, of which the first is `/`.
struct FileSystem {
    folder: TempDir,
    mounts: Vec<Mount>,
    user: u32,
    group: u32,
}

struct Mount {
    /// The file or folder on this machine.
    source: PathBuf,
    /// Where the container sees `source`.
    path: PathBuf,
    /// `ro` or `rw`.
    access: &'static str,
}

impl FileSystem {
    fn of_image(security_context: &Value) -> Self {
        let user = number(&security_context["runAsUser"]);
        let group = number(&security_context["runAsGroup"]);
        let mut files = Self { folder: TempDir::new().unwrap(), mounts: Vec::new(), user, group };
        fs::create_dir(files.root()).unwrap();

        let image = files.new_folder();
        fs::create_dir(image.join("etc")).unwrap();
        fs::write(image.join("etc/passwd"), format!("plangate:x:{user}:{group}::/home/plangate:/bin/sh\n")).unwrap();
        files.mounts.push(Mount { source: image, path: "/".into(), access: "ro" });
        for path in SYSTEM_PATHS.into_iter().filter(|path| Path::new(path).exists()) {
            files.mount(path.into(), path, "ro");
        }
        files.mount("/dev".into(), "/dev", "rw");
        files.mount("/proc".into(), "/proc", "rw");
        files.mount(program(), "/image/plangate", "ro");
        files.mount(Engine::Tofu.program(), "/image/tofu", "ro");
        files
    }

    /// The empty folder on which the container's `/` is mounted.
    fn root(&self) -> PathBuf {
        self.folder.path().join("root")
    }

    fn new_folder(&self) -> PathBuf {
        let folder = TempDir::new_in(&self.folder).unwrap().keep();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        folder
    }

    /// Returns a new folder with a file for each entry. As a kubelet does, it makes each a link through `..data`.
    fn write_entries(&self, entries: &Entries, mode: u32) -> PathBuf {
        let folder = self.new_folder();
        fs::create_dir(folder.join("..version")).unwrap();
        symlink("..version", folder.join("..data")).unwrap();
        for (name, content) in entries {
            let file = folder.join("..version").join(name);
            fs::write(&file, content).unwrap();
            self.give_to_group(&file, mode);
            symlink(format!("..data/{name}"), folder.join(name)).unwrap();
        }
        folder
    }

    fn mount_writable(&mut self, folder: PathBuf, path: &str) {
        self.give_to_group(&folder, 0o2775);
        self.mount(folder, path, "rw");
    }

    /// Does what `fsGroup` does. Anyone but root has only one group, which already stands for the pod's.
    fn give_to_group(&self, path: &Path, mode: u32) {
        if geteuid().is_root() {
            chown(path, None, Some(self.group)).unwrap();
        }
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    /// Adds a mount, and creates its mount point in the earlier mount that holds `path`.
    fn mount(&mut self, source: PathBuf, path: &str, access: &'static str) {
        let path = PathBuf::from(path);
        let parent = self.mounts.iter().rfind(|mount| path.starts_with(&mount.path)).unwrap();
        assert_ne!(parent.source, parent.path, "{path:?} would be created among this machine's own files");
        let mount_point = parent.source.join(path.strip_prefix(&parent.path).unwrap());
        if source.is_dir() {
            fs::create_dir_all(mount_point).unwrap();
        } else {
            fs::create_dir_all(mount_point.parent().unwrap()).unwrap();
            fs::write(mount_point, "").unwrap();
        }
        self.mounts.push(Mount { source, path, access });
    }

    /// Returns the path of a file that lists the mounts for `mount --all`.
    fn write_fstab(&self) -> PathBuf {
        let escape = |path: &Path| path.to_str().unwrap().replace(' ', r"\040");
        let line = |Mount { source, path, access }: &Mount| {
            format!("{} {}{} none rbind,{access}\n", escape(source), escape(&self.root()), escape(path))
        };
        let fstab = self.folder.path().join("fstab");
        fs::write(&fstab, self.mounts.iter().map(line).collect::<String>()).unwrap();
        fstab
    }
}

fn number(value: &Value) -> u32 {
    value.as_u64().unwrap().try_into().unwrap()
}
