//! The tape, its ops on every device, whole models, and the commands that train and tag.

mod devices;
mod ops;
