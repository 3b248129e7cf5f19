//! The words of an answer. Their names and numbers are stored and are the API's, so neither may change.

/// Declares an enum whose variants have a fixed name and number.
macro_rules! vocabulary {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $number:literal $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $(#[serde(rename = $text)] $variant = $number,)*
        }

        impl $crate::domain::verdict::Word for $name {
            const ALL: &[Self] = &[$(Self::$variant),*];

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
                f.write_str($crate::domain::verdict::Word::name(*self))
            }
        }
    };
}
pub(crate) use vocabulary;

/// One of a fixed set of named values.
pub trait Word: Copy + 'static {
    const ALL: &[Self];

    fn name(self) -> &'static str;

    fn number(self) -> i32;

    fn from_number(number: i32) -> Option<Self> {
        Self::ALL.iter().copied().find(|word| word.number() == number)
    }
}

vocabulary! {
    /// What the engine should do about an attempt.
    Verdict {
        Retry = 1 "RETRY",
        GiveUp = 2 "GIVE_UP",
        Succeeded = 3 "SUCCEEDED",
        Wait = 4 "WAIT",
    }
}

vocabulary! {
    /// Whose fault a failure was.
    Fault {
        User = 1 "USER",
        System = 2 "SYSTEM",
    }
}

vocabulary! {
    /// What made an attempt fail.
    Cause {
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
    }
}

impl Cause {
    /// Whose fault this cause is when nothing says otherwise.
    pub fn usual_fault(self) -> Fault {
        use Cause::*;
        match self {
            AppError | OutOfMemory | StorageLimit | DeadlineExceeded | BadSpec | ImagePull | Unknown => Fault::User,
            HostRejected | HostPressure | HostShutdown | HostLost | HostFault | Preempted | Drained | PodDeleted
            | Unschedulable | ControlPlane => Fault::System,
        }
    }

    /// Whether the host went away or was emptied under the pod.
    pub fn is_host_loss(self) -> bool {
        matches!(self, Self::HostLost | Self::HostShutdown | Self::Drained)
    }

    /// What a person can do about it.
    pub fn advice(self, fault: Fault) -> &'static str {
        match self {
            Self::AppError => "Read the container's log.",
            Self::OutOfMemory => "Raise the container's memory limit, or set remedies.memory.",
            Self::StorageLimit => "Raise the ephemeral-storage or emptyDir limit, or write less.",
            Self::DeadlineExceeded => "Raise the deadline, or find out why the step was slow.",
            Self::BadSpec => "Mend the pod's spec, or create what it refers to.",
            Self::ImagePull if fault == Fault::User => "Check the image's name, tag and pull secret.",
            Self::ImagePull => "Check the registry and the host's way to it.",
            Self::HostRejected => "Run it on another host; if this recurs, check the host's labels and devices.",
            Self::HostPressure => "Run it on another host, and request the memory and disk that the pod uses.",
            Self::HostShutdown => "Run it again; if spot hosts keep going, set remedies.leave_spot_after.",
            Self::HostLost => "Run it on another host, and find out why this one went away.",
            Self::HostFault => "Run it on another host, and have this one checked.",
            Self::Preempted => "Run it again, or give it a higher priority class.",
            Self::Drained => "Run it again, protected from scale-down.",
            Self::PodDeleted => "Find out from the audit log who deleted the pod.",
            Self::Unschedulable => "Add capacity, or loosen the pod's constraints; `retryd why` shows which.",
            Self::ControlPlane => "Check the API server, its webhooks and the namespace's quota.",
            Self::Unknown => "Send the pod with its Node and Events for a better answer.",
        }
    }
}
