//! The library's specs, in the two groups that have a target each.

use std::sync::LazyLock;

type Check = fn(&[u8]);

macro_rules! checks {
    ($($module:ident: $($packet:ident)*;)*) => {
        [$($((stringify!($module), mpl_runtime::laws::fuzz::<melange_protocols::$module::$packet<'static>> as Check),)*)*]
    };
}

static GROUPS: LazyLock<[Vec<Check>; 2]> = LazyLock::new(|| {
    let mut groups = [Vec::new(), Vec::new()];
    for (module, check) in melange_tests::with_specs!(checks) {
        groups[usize::from(
            ["bgp", "dhcp", "dns", "ninep", "sftp", "socks", "ssh"].contains(&module),
        )]
        .push(check);
    }
    groups
});

/// Checks the laws on the spec that the first byte chooses.
pub fn check_laws(applications: bool, data: &[u8]) {
    let group = &GROUPS[usize::from(applications)];
    if let [choice, rest @ ..] = data {
        group[usize::from(*choice) % group.len()](rest);
    }
}
