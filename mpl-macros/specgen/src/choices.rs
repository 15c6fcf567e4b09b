//! Decisions from bytes. Zeros give the simplest spec, so generation ends when the bytes do.

pub(crate) struct Choices<'e>(&'e [u8]);

impl<'e> Choices<'e> {
    pub(crate) fn new(entropy: &'e [u8]) -> Self {
        Self(entropy)
    }

    /// A number below `bound`, which is from 1 to 256.
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        usize::from(self.0.split_off_first().copied().unwrap_or(0)) % bound
    }

    pub(crate) fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == times - 1
    }

    pub(crate) fn among<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    pub(crate) fn any<T: Clone>(&mut self, options: &[T]) -> Option<T> {
        (!options.is_empty()).then(|| self.among(options))
    }

    /// `text` once in `times`, and otherwise nothing.
    pub(crate) fn perhaps(&mut self, times: usize, text: &'static str) -> &'static str {
        if self.one_in(times) { text } else { "" }
    }
}
