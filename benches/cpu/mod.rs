//! CPU time, as Linux accounts for it.

/// Linux counts it in hundredths of a second, for the processes that have been waited for.
pub(crate) fn of_children() -> f64 {
    const CHILDREN_USER_TIME_FIELD: usize = 13;
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ').skip(CHILDREN_USER_TIME_FIELD);
    fields.take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}
