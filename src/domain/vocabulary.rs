//! The words of an answer. Their names and numbers are stored and are the API's, so neither may change.

use super::text::same_name;

/// Declares an enum whose variants have a fixed name and number. The API writes the prefix before each name.
macro_rules! vocabulary {
    ($(#[$doc:meta])* $name:ident $prefix:literal { $($variant:ident = $number:literal $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $(#[serde(rename = $text)] $variant = $number,)*
        }

        impl $crate::domain::vocabulary::Word for $name {
            const ALL: &[Self] = &[$(Self::$variant),*];
            const PREFIX: &str = $prefix;

            fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            fn number(self) -> i32 {
                self as i32
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str($crate::domain::vocabulary::Word::name(*self))
            }
        }
    };
}
pub(crate) use vocabulary;

/// One of a fixed set of named values.
pub trait Word: Copy + 'static {
    const ALL: &[Self];
    /// What the API writes before each name.
    const PREFIX: &str;

    fn name(self) -> &'static str;

    fn number(self) -> i32;

    fn from_number(number: i32) -> Option<Self> {
        Self::ALL.iter().copied().find(|word| word.number() == number)
    }

    /// In any letter case, with any separators, and with or without the prefix.
    fn from_typed(text: &str) -> Option<Self> {
        let is_it =
            |word: &Self| same_name(text, word.name()) || same_name(text, &format!("{}{}", Self::PREFIX, word.name()));
        Self::ALL.iter().copied().find(is_it)
    }
}

vocabulary! {
    /// What the engine should do about an attempt.
    Verdict "VERDICT_" {
        Retry = 1 "RETRY",
        GiveUp = 2 "GIVE_UP",
        Succeeded = 3 "SUCCEEDED",
        Wait = 4 "WAIT",
    }
}

vocabulary! {
    /// What became of a verdict.
    Delivery "DELIVERY_" {
        Advice = 1 "ADVICE",
        Answered = 2 "ANSWERED",
        Stamped = 3 "STAMPED",
    }
}

#[expect(clippy::derivable_impls, reason = "the macro takes no attributes for variants")]
impl Default for Delivery {
    fn default() -> Self {
        Self::Answered
    }
}

vocabulary! {
    /// How firmly a retry is kept off tried hosts.
    PlacementMode "PLACEMENT_MODE_" {
        Adaptive = 1 "ADAPTIVE",
        Required = 2 "REQUIRED",
        Preferred = 3 "PREFERRED",
        Off = 4 "OFF",
    }
}

vocabulary! {
    /// What may be retried once work may have begun.
    Rerun "RERUN_" {
        Always = 1 "ALWAYS",
        IfAllowed = 2 "IF_ALLOWED",
        Never = 3 "NEVER",
    }
}

vocabulary! {
    /// Whose fault a failure was.
    Fault "FAULT_" {
        User = 1 "USER",
        System = 2 "SYSTEM",
    }
}

vocabulary! {
    /// What made an attempt fail.
    Cause "CAUSE_" {
        AppError = 1 "APP_ERROR",
        OutOfMemory = 2 "OUT_OF_MEMORY",
        StorageLimit = 3 "STORAGE_LIMIT",
        DeadlineExceeded = 4 "DEADLINE_EXCEEDED",
        BadSpec = 5 "BAD_SPEC",
        ImagePull = 6 "IMAGE_PULL",
        HostRejected = 7 "HOST_REJECTED",
        HostPressure = 8 "HOST_PRESSURE",
        HostShutdown = 9 "HOST_SHUTDOWN",
        HostLost = 10 "HOST_LOST",
        HostFault = 11 "HOST_FAULT",
        Preempted = 12 "PREEMPTED",
        Drained = 13 "DRAINED",
        PodDeleted = 14 "POD_DELETED",
        Unschedulable = 15 "UNSCHEDULABLE",
        ControlPlane = 16 "CONTROL_PLANE",
        Unknown = 17 "UNKNOWN",
        Outage = 18 "OUTAGE",
    }
}

impl Cause {
    /// Whether the same pod would fail the same way anywhere.
    pub fn is_hopeless(self, fault: Fault) -> bool {
        matches!((self, fault), (Self::BadSpec, _) | (Self::ImagePull, Fault::User))
    }

    /// Whose fault this cause is when nothing says otherwise.
    pub fn usual_fault(self) -> Fault {
        use Cause::*;
        match self {
            AppError | OutOfMemory | StorageLimit | DeadlineExceeded | BadSpec | ImagePull | Unknown => Fault::User,
            HostRejected | HostPressure | HostShutdown | HostLost | HostFault | Preempted | Drained | PodDeleted
            | Unschedulable | ControlPlane | Outage => Fault::System,
        }
    }

    /// Whether it says no more than that the step failed, so that the fleet may know better.
    pub fn is_plain(self) -> bool {
        matches!(self, Self::AppError | Self::Unknown)
    }

    /// Whether the host went away or was emptied under the pod.
    pub fn is_host_loss(self) -> bool {
        matches!(self, Self::HostLost | Self::HostShutdown | Self::Drained)
    }

    /// Whether it is what eviction protection is meant to prevent.
    pub fn may_be_a_scale_down(self) -> bool {
        matches!(self, Self::HostLost | Self::Drained)
    }

    /// Whether the cause itself says that something is wrong with the host.
    pub fn is_the_hosts_own(self) -> bool {
        matches!(self, Self::HostFault | Self::HostRejected | Self::HostPressure)
    }
}

vocabulary! {
    WebhookMode "WEBHOOK_MODE_" {
        Observe = 1 "OBSERVE",
        Enforce = 2 "ENFORCE",
    }
}
