//! The watcher and the webhook, on a real control plane and with the chart's rights only.

mod airflow;
mod argo_controller;
mod controller;
mod doctor;
mod fleet;
mod flyte;
mod gangs;
mod guide;
mod identity;
mod job;
mod jobset_controller;
mod karpenter_controller;
mod kueue_controller;
mod monitoring;
mod prefect;
mod rig;
mod stamps;
mod teams;
mod tekton_controller;
mod twin;
mod upgrade;
mod watcher;
mod webhook;
