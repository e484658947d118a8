use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;
use crate::system::sandbox::SandboxMode;

/// A server whose home is `home`, which also holds its data directory and a key.
struct Machine {
    top: PathBuf,
    _removal: tempfile::TempDir,
}

impl Machine {
    fn with<T: AsRef<Path>>(files: impl IntoIterator<Item = T>) -> Self {
        let removal = tempfile::tempdir().unwrap();
        let machine = Self { top: removal.path().canonicalize().unwrap(), _removal: removal };
        files.into_iter().for_each(|name| machine.write(name, "server"));
        ["home/.plangate/artifact.key", "home/.config/app.pem"].iter().for_each(|name| machine.write(name, "private"));
        fs::create_dir_all(machine.workdir()).unwrap();
        machine
    }

    fn at(&self, name: impl AsRef<Path>) -> PathBuf {
        self.top.join(name)
    }

    fn workdir(&self) -> PathBuf {
        self.at("home/.plangate/work/run")
    }

    fn write(&self, name: impl AsRef<Path>, text: &str) {
        fs::create_dir_all(self.at(&name).parent().unwrap()).unwrap();
        fs::write(self.at(name), text).unwrap();
    }

    /// In `variables`, `@` stands for the machine's folder.
    fn start_run(&self, mode: SandboxMode, variables: &[(&str, &str)]) -> Run {
        self.start_with_roles(mode, variables, &[])
    }

    /// A second call finds the home of the first call, as an apply finds the home in which its plan was restored.
    fn start_with_roles(&self, mode: SandboxMode, variables: &[(&str, &str)], clouds: &[Cloud]) -> Run {
        let all = [("HOME", "@/home"), ("PATH", "/usr/bin:/bin")].iter().chain(variables);
        let all = all.map(|(name, value)| (name.into(), value.replace('@', self.top.to_str().unwrap()).into()));
        let env = ChildEnv::new(all, &[]);
        let home = ServerHome::new(&env, Vec::new());
        let sandbox = Sandbox::new(vec![self.at("home/.plangate"), self.at("home/.config/app.pem")], mode).unwrap();
        let sandbox = sandbox.for_unapproved_code(home.read_only(&env, None)).for_run_in(self.workdir());
        sandbox.withhold(home.credential_files.of(clouds).into_iter().collect());
        let removed = clouds.iter().flat_map(|cloud| cloud.credential_sources().all_variables());
        let env = env.changed(removed.map(|name| (name, None)));
        Run { env: home.copy_for_run(&self.workdir(), &sandbox, &env).unwrap(), sandbox }
    }
}

struct Run {
    env: ChildEnv,
    sandbox: Sandbox,
}

impl Run {
    /// Returns what `script` prints. All its commands must succeed.
    #[track_caller]
    fn shell(&self, script: &str) -> String {
        let mut command = self.env.command("sh").into_std();
        command.args(["-ec", script]).current_dir(self.env.get("HOME").unwrap());
        let output = self.sandbox.inside(|| command.output()).unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }
}

#[test]
fn the_servers_own_files_are_not_in_a_runs_home_by_any_name_even_without_the_sandbox() {
    for mode in [SandboxMode::Required, SandboxMode::Off] {
        let machine = Machine::with(["home/.config/tool"]);
        symlink(".plangate/artifact.key", machine.at("home/link")).unwrap();
        symlink(".plangate/work", machine.at("home/folder")).unwrap();
        fs::hard_link(machine.at("home/.config/app.pem"), machine.at("home/hard-link")).unwrap();
        assert_eq!(machine.start_run(mode, &[]).shell("find . | sort"), ".\n./.config\n./.config/tool");
    }
}

#[test]
fn a_run_with_a_role_reads_none_of_the_servers_credentials_for_that_cloud() {
    let files = [
        (Cloud::Aws, "home/.aws/sso/cache/token"),
        (Cloud::Aws, "mount/linked"),
        (Cloud::Aws, "mount/profile-token"),
        (Cloud::Aws, "mount/pod-token"),
        (Cloud::Google, "home/.config/gcloud/credentials.db"),
        (Cloud::Google, "home/key.json"),
        (Cloud::Google, "mount/federated-token"),
        (Cloud::Azure, "home/.azure/msal_token_cache.json"),
        (Cloud::Azure, "az/msal_token_cache.json"),
        (Cloud::Azure, "mount/aks-token"),
        (Cloud::Aws, "home/other-token"),
    ];
    let variables = [
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "@/mount/pod-token"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("GOOGLE_CREDENTIALS", "~/key.json"),
        ("GOOGLE_BACKEND_CREDENTIALS", "{}"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "@/mount/account.json"),
        ("AZURE_CONFIG_DIR", "@/az"),
        ("AZURE_FEDERATED_TOKEN_FILE", "@/mount/aks-token"),
    ];
    for role in Cloud::ALL {
        let machine = Machine::with(["mount/neighbour"]);
        files.iter().for_each(|(cloud, name)| machine.write(name, &format!("key-of-{cloud:?}")));
        symlink(machine.at("mount/linked"), machine.at("home/.aws/credentials")).unwrap();
        let profile = format!("[default]\nweb_identity_token_file = {}", machine.at("mount/profile-token").display());
        machine.write("home/.aws/config", &(profile + "\n[profile other]\nweb_identity_token_file = ~/other-token"));
        let account = serde_json::json!({ "credential_source": { "file": machine.at("mount/federated-token") } });
        machine.write("mount/account.json", &account.to_string());

        let run = machine.start_with_roles(SandboxMode::Required, &variables, &[role]);
        for (cloud, name) in files {
            for sandbox in [run.sandbox.clone(), run.sandbox.for_approved_code()] {
                assert_eq!(sandbox.inside(|| fs::read(machine.at(name))).is_ok(), cloud != role, "{role:?}: {name}");
            }
        }
        assert_eq!(run.shell(&format!("grep -rl key-of-{role:?} .. || true")), "");
        run.shell(&format!("cat {} >/dev/null", machine.at("mount/neighbour").display()));
    }
}

#[test]
fn a_home_follows_the_roles_of_each_stage_and_the_originals_stay_even_without_the_sandbox() {
    let originals = ["home/.aws/credentials", "aws/config", "home/.azure/token", "home/dotfiles/gcloud/token"];
    for mode in [SandboxMode::Required, SandboxMode::Off] {
        let machine = Machine::with(originals);
        symlink("../dotfiles/gcloud", machine.at("home/.config/gcloud")).unwrap();
        let copies = |clouds: &[Cloud]| {
            let run = machine.start_with_roles(mode, &[("AWS_CONFIG_FILE", "@/aws/config")], clouds);
            run.shell("cd ..; find * -type f ! -name ssh | sed 's/^settings-[^/]*/settings/' | LC_ALL=C sort | xargs")
        };
        assert_eq!(copies(&[Cloud::Aws, Cloud::Google]), "home/.azure/token");
        assert_eq!(
            copies(&[Cloud::Azure]),
            "home/.aws/credentials home/.config/gcloud/token home/dotfiles/gcloud/token settings/config"
        );
        assert_eq!(copies(&Cloud::ALL), "");

        let linked = machine.workdir().join("home/dotfiles");
        fs::remove_dir(&linked).and_then(|()| symlink(machine.at("home/dotfiles"), &linked)).unwrap();
        copies(&Cloud::ALL);
        assert!(originals.iter().all(|name| machine.at(name).exists()));
    }
}

#[test]
fn a_huge_home_is_all_there_in_few_entries_and_bytes_and_tools_can_still_write() {
    let large = [".cache/go-build", ".kube/cache/http", ".config/gcloud/logs/today", ".pyenv/versions/3", "src"];
    let large = large.into_iter().flat_map(|dir| (0..300).map(move |n| format!("home/{dir}/{n}")));
    let many = (0..2000).map(|n| format!("home/.a{}/{n}", n % 100));
    let settings = [".kube/config", ".config/gcloud/credentials.db", ".config/gcloud/configurations/config_default"];
    let machine = Machine::with(large.chain(many).chain(settings.map(|name| format!("home/{name}"))));
    (0..20).for_each(|n| machine.write(format!("home/.archive{n}"), &"x".repeat(1 << 20)));
    symlink(".", machine.at("home/src/loop")).unwrap();
    symlink(".", machine.at("home/.a0/loop")).unwrap();

    let run = machine.start_run(SandboxMode::Required, &[]);
    let entries: Vec<_> = walkdir::WalkDir::new(machine.workdir()).into_iter().flatten().collect();
    assert!(entries.len() < 400, "{}", entries.len());
    assert!(entries.iter().map(|entry| entry.path().symlink_metadata().unwrap().len()).sum::<u64>() < 9 << 20);
    assert_eq!(
        run.shell("cat src/299 .pyenv/versions/3/299 .a99/1999; wc -c <.archive19"),
        "serverserverserver1048576"
    );
    run.shell("mkdir .cache/new .cache/go-build/new .kube/cache/new .config/gcloud/logs/new; touch new");
    for name in settings {
        assert_eq!(run.shell(&format!("echo +run >>{name}; cat {name}")), "server+run");
        assert_eq!(fs::read_to_string(machine.at("home").join(name)).unwrap(), "server");
    }
    run.shell("if echo run >src/299 || touch src/new; then exit 1; fi");
}

#[test]
fn a_version_manager_has_its_versions_and_can_install_another() {
    let machine =
        Machine::with(["home/.tfenv/bin/tfenv", "home/.tfenv/libexec/install", "home/.tfenv/versions/1.5.7/a"]);
    let run = machine.start_run(SandboxMode::Required, &[]);
    let listed = run.shell("cd $TFENV_CONFIG_DIR; mkdir versions/1.9.0; find * -type d | sort; find * -type l | sort");
    assert_eq!(listed, "versions\nversions/1.5.7\nversions/1.9.0\nbin\nlibexec");
    assert!(!machine.at("home/.tfenv/versions/1.9.0").exists());
}

#[test]
fn a_mounted_secret_becomes_a_private_file_that_the_run_can_write() {
    let machine = Machine::with(["mount/..2026/id_rsa", "home/cli/aws"]);
    fs::set_permissions(machine.at("mount/..2026/id_rsa"), fs::Permissions::from_mode(0o440)).unwrap();
    fs::set_permissions(machine.at("home/cli/aws"), fs::Permissions::from_mode(0o755)).unwrap();
    for (link, target) in [
        ("mount/..data", "..2026"),
        ("mount/id_rsa", "..data/id_rsa"),
        ("home/.ssh", "../mount"),
        ("home/aws", "cli/aws"),
    ] {
        symlink(target, machine.at(link)).unwrap();
    }
    let run = machine.start_run(SandboxMode::Required, &[]);
    assert_eq!(run.shell("stat -c '%a %F' .ssh .ssh/id_rsa"), "700 directory\n600 regular file");
    assert_eq!(Path::new(&run.shell("realpath aws")), machine.at("home/cli/aws"));
}

#[test]
fn variables_lead_to_the_runs_own_settings_wherever_the_servers_are() {
    let files = ["home/clusters/dev", "kube/prod", "kube/ca.crt", "aws/config", "xdg/gcloud/active_config"];
    let machine = Machine::with(files);
    let variables = [
        ("KUBECONFIG", "@/home/clusters/dev:@/kube/prod"),
        ("AWS_CONFIG_FILE", "@/aws/config"),
        ("AWS_SHARED_CREDENTIALS_FILE", "@/aws/missing"),
        ("XDG_CONFIG_HOME", "@/xdg"),
        ("NETRC", "/dev/null"),
        ("TF_VAR_key", "@/home/key"),
        ("PATH", "@/home/.local/bin:@/home/.pyenv/shims:/usr/bin:/bin"),
    ];
    let run = machine.start_run(SandboxMode::Required, &variables);
    let own = "${KUBECONFIG%:*} ${KUBECONFIG#*:} $AWS_CONFIG_FILE $XDG_CONFIG_HOME/gcloud/active_config";
    let append = format!("for file in {own} $AWS_SHARED_CREDENTIALS_FILE; do echo +run >>$file; cat $file; done");
    assert_eq!(run.shell(&append), "server+run\n".repeat(4) + "+run");
    assert_eq!(run.shell("cat $(dirname ${KUBECONFIG#*:})/ca.crt; echo $NETRC"), "server/dev/null");
    assert_eq!(run.shell("mkdir -p .local/bin; ln -s /bin/echo .local/bin/new; new installed"), "installed");
    assert!(run.env.path().any(|dir| dir == machine.at("home/.pyenv/shims")));
    assert_eq!(run.env.get("TF_VAR_key"), Some(machine.at("home/key").as_os_str()));
    for name in files.into_iter().filter(|name| *name != "kube/ca.crt") {
        assert!(run.sandbox.inside(|| fs::write(machine.at(name), "run")).is_err(), "{name}");
        assert_eq!(fs::read_to_string(machine.at(name)).unwrap(), "server");
    }
}

#[test]
fn a_run_has_a_home_where_the_server_has_none() {
    for home in ["/", "@/missing", "/dev/null", "@/home/.plangate"] {
        let machine = Machine::with(["elsewhere/file"]);
        let run = machine.start_run(SandboxMode::Required, &[("HOME", home)]);
        assert_eq!(run.shell("touch new; echo >/dev/null; ls"), "new", "{home}");
        assert!(run.sandbox.inside(|| fs::write(machine.at("elsewhere/new"), "")).is_ok(), "{home}");
    }
    let accounts = "root:x:0:0::/root:/bin/sh\nbroken\nplangate:x:100:1000::/home/plangate:/bin/sh";
    assert_eq!([100, 1000].map(|uid| home_of(uid, accounts)), [Some("/home/plangate".into()), None]);
}

/// `ssh -G` prints the settings for a host, and connects to nothing.
#[test]
fn ssh_takes_the_key_the_hosts_and_the_settings_that_the_run_has_written() {
    let machine = Machine::with(["home/.ssh/known_hosts", "home/.ssh/id_rsa"]);
    let run = machine.start_run(SandboxMode::Required, &[]);
    let settings = "ssh -G -F none 127.0.0.1 | grep $HOME | sed s,$HOME,RUN, | cut -d' ' -f1,2";
    assert_eq!(run.shell(settings), "");
    run.shell("echo host >>.ssh/known_hosts; echo key >.ssh/id_ed25519");
    run.shell("printf 'Host 127.0.0.1\\n IdentityFile ~/.ssh/deploy' >.ssh/config");
    assert_eq!(
        run.shell(&settings.replace("-F none", "")),
        "identityfile RUN/.ssh/id_ed25519\nidentityfile RUN/.ssh/deploy\nglobalknownhostsfile RUN/.ssh/known_hosts"
    );
}
