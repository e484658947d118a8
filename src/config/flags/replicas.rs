//! The flags that divide the work among replicas.

use std::time::Duration;

use super::duration;
use crate::domain::{
    base::EnvName,
    rules::{WorkerRole, WorkerTask},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Replicas")]
pub struct ReplicaFlags {
    /// What this server does besides storing webhooks: any of events (answering on pull requests), plan and apply
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = task, default_value = "events,plan,apply")]
    duties: Vec<WorkerTask>,
    /// Plan and apply only in these environments
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    only_environments: Vec<EnvName>,
    /// Leave these environments to other servers
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    except_environments: Vec<EnvName>,
    /// How long a server may be unresponsive before other replicas take over its work. Use the same value on every
    /// replica
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration)]
    pub lease_time: Duration,
}

impl ReplicaFlags {
    pub fn role(&self) -> WorkerRole {
        WorkerRole {
            tasks: self.duties.clone(),
            only: self.only_environments.clone(),
            except: self.except_environments.clone(),
        }
    }
}

fn task(text: &str) -> Result<WorkerTask, &'static str> {
    text.trim().parse().map_err(|_| "write events, plan or apply")
}
