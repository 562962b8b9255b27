//! The crf kind of problem.

use super::Registration;

pub const REGISTRATION: Registration = Registration {
    name: "crf",
    build: |_| crate::refuse!("crf problems are not supported yet"),
    template: |_| crate::refuse!("crf problems are not supported yet"),
    own_keys: &[],
};
