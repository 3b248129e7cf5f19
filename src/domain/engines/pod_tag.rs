//! How the accounts of Jobs and Workflows name a pod.

use crate::domain::key::{Id, digest};

/// What an account calls a pod: the first bytes of its UID's digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PodTag(pub u32);

impl PodTag {
    pub fn of(uid: &str) -> Self {
        Self((u128::from_be_bytes(digest(&[uid])) >> 96) as u32)
    }

    /// The digests that have this tag.
    pub fn digests(self) -> std::ops::RangeInclusive<Id> {
        let first = u128::from(self.0) << 96;
        first.to_be_bytes()..=(first | (u128::MAX >> 32)).to_be_bytes()
    }

    pub(super) fn text(self) -> String {
        format!("{:08x}", self.0)
    }

    pub(super) fn from_text(text: &str) -> Option<Self> {
        u32::from_str_radix(text, 16).ok().map(Self)
    }
}
