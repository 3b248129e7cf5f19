//! The memory that one request may take once it is parsed.

use std::cell::Cell;

use crate::domain::Invalid;

pub struct Allowance {
    most: usize,
    used: Cell<usize>,
}

impl Allowance {
    pub fn new(bytes: usize) -> Self {
        Self { most: bytes, used: Cell::new(0) }
    }

    pub fn used(&self) -> usize {
        self.used.get()
    }

    pub(super) fn take(&self, bytes: usize) -> Result<(), Invalid> {
        self.used.set(self.used.get().saturating_add(bytes));
        if self.used.get() > self.most {
            let problem = format!("takes the request past {} MiB of memory", self.most >> 20);
            return Err(Invalid::new("", problem, "send fewer or smaller objects"));
        }
        Ok(())
    }
}
