//! Runs several ways to do one job: under criterion, and then in turn for their ratios.

#![allow(clippy::missing_panics_doc, clippy::indexing_slicing, clippy::arithmetic_side_effects)]

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};

const ROUNDS: usize = 31;
const ROUND: Duration = Duration::from_millis(10);

type Work<'w> = Box<dyn FnMut() -> u64 + 'w>;

/// One job, and the ways to do it. The first is the one that the others are compared with.
pub struct Race<'w> {
    job: String,
    /// The packets that one call handles.
    items: u32,
    runners: Vec<(&'static str, Work<'w>)>,
}

impl<'w> Race<'w> {
    /// A job of which each call does `items`.
    pub fn new(job: impl Into<String>, items: u32) -> Self {
        Self { job: job.into(), items, runners: Vec::new() }
    }

    /// The job's name.
    pub fn job(&self) -> &str {
        &self.job
    }

    /// Adds a way to do it. `work` returns a digest of its result, which must equal the others'.
    #[must_use]
    pub fn with(mut self, name: &'static str, mut work: impl FnMut() -> u64 + 'w) -> Self {
        if let Some((first, expected)) = self.runners.first_mut() {
            assert_eq!(work(), expected(), "{}: {name} and {first} differ", self.job);
        }
        self.runners.push((name, Box::new(work)));
        self
    }

    /// Measures, and returns a line for each way: its median time, and that over the first's.
    pub fn run(mut self, criterion: &mut Criterion) -> String {
        let mut group = criterion.benchmark_group(&self.job);
        group.throughput(Throughput::Elements(self.items.into()));
        for (name, work) in &mut self.runners {
            group.bench_function(*name, |bencher| bencher.iter(&mut *work));
        }
        group.finish();

        let mut round =
            || self.runners.iter_mut().map(|(_, work)| nanoseconds(work)).collect::<Vec<_>>();
        let rounds: Vec<_> = (0..ROUNDS).map(|_| round()).collect();
        let line = |(index, (name, _)): (usize, &(&str, _))| {
            let time = median(rounds.iter().map(|times| times[index])) / f64::from(self.items);
            let ratio = median(rounds.iter().map(|times| times[index] / times[0]));
            format!("{:<22}{name:<20}{time:>9.1} ns{ratio:>8.2}x\n", self.job)
        };
        self.runners.iter().enumerate().map(line).collect()
    }
}

impl std::fmt::Debug for Race<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.job)
    }
}

fn nanoseconds(work: &mut Work<'_>) -> f64 {
    let (start, mut calls) = (Instant::now(), 0);
    while start.elapsed() < ROUND {
        black_box(work());
        calls += 1;
    }
    start.elapsed().as_secs_f64() * 1e9 / f64::from(calls)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
