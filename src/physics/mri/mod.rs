//! The mri kind of problem.

use super::Registration;

pub const REGISTRATION: Registration = Registration {
    name: "mri",
    build: |_| crate::refuse!("mri problems are not supported yet"),
    template: |_| crate::refuse!("mri problems are not supported yet"),
    own_keys: &[],
};
