//! The kernels by name, each with the type of its arguments. `build.rs` lists them from `kernels/`.

use std::marker::PhantomData;

/// The argument structs and the constants that the kernels share with Rust.
pub mod args {
    include!(concat!(env!("OUT_DIR"), "/args.rs"));
}

/// A struct that some kernels take as their one parameter.
pub trait Arguments: Copy {
    const KERNELS: &[&str];
}

/// A kernel that takes `A`.
#[derive(Clone, Copy)]
pub struct Kernel<A> {
    name: &'static str,
    arguments: PhantomData<A>,
}

impl<A: Arguments> Kernel<A> {
    const fn new(name: &'static str) -> Kernel<A> {
        Kernel {
            name,
            arguments: PhantomData,
        }
    }

    /// For a name that is put together from a size or a precision. Only kernels that take `A` are
    /// found.
    pub fn find(name: &str) -> Option<Kernel<A>> {
        A::KERNELS
            .iter()
            .find(|&&known| known == name)
            .map(|name| Kernel::new(name))
    }

    /// As [`Kernel::find`], for one that must exist.
    pub fn named(name: &str) -> Kernel<A> {
        Kernel::find(name)
            .unwrap_or_else(|| panic!("no kernel {name} takes {}", std::any::type_name::<A>()))
    }

    pub fn name(self) -> &'static str {
        self.name
    }
}

include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
