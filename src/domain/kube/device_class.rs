//! A DeviceClass, which can make DRA serve a plain request such as `nvidia.com/gpu`.

use std::sync::Arc;

use super::Meta;
use crate::domain::Invalid;

/// Under this, every class can be asked for by its name.
pub const DEVICE_CLASS_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

object! {
    pub struct DeviceClass {
        pub kind: String,
        pub metadata: Meta,
        pub spec: DeviceClassSpec,
    }

    pub struct DeviceClassSpec {
        pub extended_resource_name: String,
    }
}

impl DeviceClass {
    /// Without what placement does not read.
    pub fn admitted(mut self) -> Result<Arc<Self>, Invalid> {
        self.metadata = Meta { name: self.metadata.name, ..Meta::default() };
        Ok(Arc::new(self))
    }
}
