//! This machine's platform, and the programs and interpreters that are installed on it.

mod interpreter;
mod native;
mod published;
pub(crate) mod search;

pub(crate) use self::interpreter::{
    Interpreter, Language, NoRuntime, RuntimeRequirement, Runtimes, python_version,
};
pub(crate) use self::native::{Native, this_machine};
pub(crate) use self::published::RuntimeSpec;
