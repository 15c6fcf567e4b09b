//! A mistake in a program, shown with its line.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::syntax::Mistake;
use crate::printable;

/// Why a program is refused, or a warning. It is shown as its message, the line, and a mark under the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    message: String,
    source: String,
    span: Range<usize>,
    file: Option<String>,
    is_warning: bool,
}

impl Diagnostic {
    pub(super) fn new(source: &str, Mistake { span, message }: Mistake) -> Self {
        // The renderer escapes the other control characters. Each of these has two bytes, as has its stand-in.
        let source = source.replace(|letter| ('\u{80}'..='\u{9f}').contains(&letter), "¿");
        let span = source.len().saturating_sub(span.start)..source.len().saturating_sub(span.end);
        Self {
            message: printable(&message).to_string(),
            source,
            span,
            file: None,
            is_warning: false,
        }
    }

    pub(super) fn warning(self) -> Self {
        Self { is_warning: true, ..self }
    }

    /// The same, naming the file that the source is from.
    #[must_use]
    pub fn in_file(self, name: &str) -> Self {
        Self { file: Some(printable(name).to_string()), ..self }
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The text that is at fault.
    pub fn text(&self) -> &str {
        self.source.get(self.span.clone()).unwrap_or_default()
    }

    /// The number of the line on which that starts.
    pub fn line(&self) -> usize {
        self.source.get(..self.span.start).unwrap_or_default().split('\n').count()
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = AnnotationKind::Primary.span(self.span.clone());
        let snippet = Snippet::source(&self.source).path(self.file.as_deref()).annotation(mark);
        let level = if self.is_warning { Level::WARNING } else { Level::ERROR };
        f.write_str(
            &Renderer::plain().render(&[level.primary_title(&self.message).element(snippet)]),
        )
    }
}

impl std::error::Error for Diagnostic {}
