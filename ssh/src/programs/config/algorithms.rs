//! Lists of algorithms.

use std::fmt::Display;

use anyhow::{Result, ensure};

use super::{Line, Setting, matches_list};

/// Algorithms, best first. A line replaces the default, or with `+`, `-` or `^` changes it. Names
/// that this crate lacks are left out.
#[derive(Clone, Debug)]
pub(crate) struct Algorithms<T>(pub Vec<T>);

impl<T: Copy + PartialEq + Display> Setting for Algorithms<T> {
    fn set(&mut self, line: &Line, is_first: bool) -> Result<()> {
        // Before the first line it has all that there are.
        let (word, all) = (line.word()?, self.0.iter().copied());
        let named = |list: &str| -> Vec<T> {
            list.split(',')
                .flat_map(|name| all.clone().filter(move |it| matches_list(name, &it.to_string())))
                .collect()
        };
        let mut wanted = match word.split_at_checked(1) {
            _ if !is_first => return Ok(()),
            Some(("+", _)) => return Ok(()),
            Some(("-", list)) => {
                all.clone().filter(|it| !matches_list(list, &it.to_string())).collect()
            }
            Some(("^", list)) => named(list).into_iter().chain(all.clone()).collect(),
            _ => named(word),
        };
        let mut left = self.0.clone();
        wanted.retain(|it| left.extract_if(.., |other| other == it).count() > 0);
        ensure!(
            !wanted.is_empty(),
            "{word:?} leaves none of those that are supported: {}",
            self.lines().concat()
        );
        self.0 = wanted;
        Ok(())
    }

    fn lines(&self) -> Vec<String> {
        vec![self.0.iter().map(T::to_string).collect::<Vec<_>>().join(",")]
    }
}
