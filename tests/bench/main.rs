//! The figures of docs/reference/figures.md. Run it with `tests/bench/run`.

mod archive;
mod call;
mod cost;
mod files;
mod held;
mod live;
mod memory;
mod proxy;
mod report;
mod scripts;
mod soak;
#[allow(dead_code, unused_imports)]
#[path = "../integration/support/mod.rs"]
mod support;
mod waiting;

fn main() {
    let parts: [(&str, fn()); 18] = [
        ("files", files::beside_pi),
        ("scaling", files::scaling),
        ("report", report::run),
        ("call", call::beside_bare_wasmtime),
        ("turns", live::turns),
        ("reload", live::reload),
        ("scripts", scripts::run),
        ("archive", archive::run),
        ("postgres", archive::in_postgres),
        ("proxy", proxy::beside_peers),
        ("ahead", waiting::for_summaries),
        ("held", held::run),
        ("restart", waiting::for_a_restart),
        ("crowd", proxy::crowded),
        ("cost", cost::run),
        ("memory", memory::run),
        ("grant", memory::over_http),
        ("soak", soak::run),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    println!("| Work | recap | Reference | Ratio |\n|---|---|---|---|");
    parts.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name)).for_each(|(_, run)| run());
}

fn row(cells: [&str; 4]) {
    println!("| {} |", cells.join(" | "));
}

fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values.into_iter().collect(), 0.5)
}

fn time(seconds: f64) -> String {
    match seconds {
        1.0.. => format!("{seconds:.2} s"),
        0.1.. => format!("{:.0} ms", seconds * 1000.0),
        0.01.. => format!("{:.1} ms", seconds * 1000.0),
        _ => format!("{:.2} ms", seconds * 1000.0),
    }
}
