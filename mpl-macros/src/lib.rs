//! The `mpl!` macro. Use it through `mpl-runtime`, which the generated code needs.
//!
//! The work is in `mpl-compiler`, a plain library, so that tests and fuzzers can call it.

/// Compiles packet specs to views, editors, builders and descriptors.
#[proc_macro]
pub fn mpl(spec: proc_macro::TokenStream) -> proc_macro::TokenStream {
    mpl_compiler::compile(spec.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}
