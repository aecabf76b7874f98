//! `serac plot`: each file's bounding box and the table's queries, in rank space.

use std::fmt::Write;
use std::path::Path;

use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{Result, TableReference, exec_datafusion_err, plan_err};
use datafusion::prelude::SessionContext;
use itertools::Itertools;

use crate::SeracContext;

const RANGES: usize = 400;
const SIDE: f64 = 480.0;
const LEFT: f64 = 120.0;
const TOP: f64 = 40.0;
const TICKS: usize = 4;
const LABEL_CHARS: usize = 12;
const MOST_QUERIES: usize = 40;

/// A column's name, and for each of its ranges the least value and the share of the rows below it.
struct Axis {
    name: String,
    labels: Vec<String>,
    /// Then 1.
    starts: Vec<f64>,
}

/// Left, right, bottom and top, as shares of the rows.
type Rectangle = [f64; 4];

pub(super) async fn plot(
    context: &SessionContext,
    table: &str,
    columns: &[String],
    log: Option<&str>,
    output: &Path,
) -> Result<()> {
    // A name without an ending may be a device, such as /dev/stdout.
    if output.extension().is_some_and(|ending| !ending.eq_ignore_ascii_case("svg")) {
        return plan_err!("a plot is an SVG file, so its name must end in .svg, unlike {}", output.display());
    }
    let quoted = |name: &str, quote: &str| format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)));
    let arguments: Vec<_> =
        [table].into_iter().chain(columns.iter().map(|name| name.trim())).map(|name| quoted(name, "'")).collect();
    let report = rows(context, &format!("SELECT path FROM clustering_report({})", arguments.join(", "))).await?;
    let ([x, y, ..], ..=2) = (report.as_slice(), columns.len()) else {
        return plan_err!("a plot needs two columns; give them as --columns a,b");
    };
    let source = TableReference::parse_str(table).to_quoted_string();
    let schema = context.table_provider(table).await?.schema();
    let [a, b] = [&x[0], &y[0]].map(|path| match schema.index_of(path) {
        Ok(_) => quoted(path, "\""),
        Err(_) => path.split('.').map(|name| quoted(name, "\"")).collect::<Vec<_>>().join("."),
    });

    let rank = |column: &str| format!("CASE WHEN {column} IS NOT NULL THEN range_partition_id({column}, {RANGES}) END");
    let ranked =
        format!("(SELECT _file AS file, {a} AS a, {b} AS b, {} AS x, {} AS y FROM {source})", rank(&a), rank(&b));
    let boxes = rows(
        context,
        &format!("SELECT min(x) AS l, max(x) + 1 AS r, min(y) AS d, max(y) + 1 AS u FROM {ranked} GROUP BY file ORDER BY l, d, r, u"),
    )
    .await?;
    let axis = async |name: &String, value, rank| {
        let ranges = format!("SELECT {rank}, min({value}), count(*) FROM {ranked} WHERE {rank} IS NOT NULL GROUP BY 1");
        rows(context, &ranges).await.map(|ranges| Axis::new(name, &ranges))
    };
    let axes = [axis(&x[0], "a", "x").await?, axis(&y[0], "b", "y").await?];
    // A file with only NULL in a column has no box.
    let place = |at: usize, range: &String| axes[at / 2].starts.get(range.parse::<usize>().ok()?).copied();
    let files =
        boxes.iter().map(|ranges| ranges.iter().enumerate().filter_map(|(at, own)| place(at, own)).collect_array());

    let arguments = [table].into_iter().chain(log).map(|name| quoted(name, "'")).join(", ");
    let ranges =
        rows(context, &format!("SELECT query, path, low, high FROM clustering_queries({arguments}) ORDER BY query"))
            .await?;
    std::fs::write(output, draw(table, &axes, &files.collect_vec(), &queries(&ranges, &axes)))
        .map_err(|error| exec_datafusion_err!("cannot write {}: {error}", output.display()))
}

async fn rows(context: &SessionContext, sql: &str) -> Result<Vec<Vec<String>>> {
    let mut rows = Vec::new();
    for batch in context.serac_sql(sql).await?.collect().await? {
        for row in 0..batch.num_rows() {
            rows.push(
                batch.columns().iter().map(|column| array_value_to_string(column, row)).collect::<Result<_, _>>()?,
            );
        }
    }
    Ok(rows)
}

impl Axis {
    /// Each of `ranges` has an id, its least value and its count of rows. A common value makes its range larger.
    fn new(name: &str, ranges: &[Vec<String>]) -> Self {
        let (mut labels, mut starts) = (vec![String::new(); RANGES], vec![0.0; RANGES + 1]);
        for range in ranges {
            let id = range[0].parse::<usize>().unwrap_or_default();
            (labels[id], starts[id + 1]) = (range[1].clone(), range[2].parse().unwrap_or_default());
        }
        let total = starts.iter().sum::<f64>().max(1.0);
        (1..=RANGES).for_each(|at| starts[at] = starts[at - 1] + starts[at] / total);
        Self { name: name.into(), labels, starts }
    }

    /// The value at even shares of the rows.
    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        (0..=TICKS).map(|tick| tick as f64 / TICKS as f64).map(|share| {
            let range = self.starts[1..].partition_point(|end| *end <= share.min(1.0 - 1e-9));
            (share, self.labels.get(range).into_iter().flat_map(|label| label.chars()).take(LABEL_CHARS).collect())
        })
    }
}

/// Some of the queries that filter either axis. Each of `ranges` has a query's number, a column, and its two ends.
fn queries(ranges: &[Vec<String>], axes: &[Axis; 2]) -> Vec<Vec<Rectangle>> {
    let of_query = |ranges: &[Vec<String>]| {
        let [across, up] = axes.each_ref().map(|axis| {
            let own = ranges.iter().filter(|range| range[1] == axis.name);
            own.filter_map(|range| Some([range[2].parse().ok()?, range[3].parse().ok()?])).collect_vec()
        });
        let whole = |own: &Vec<[f64; 2]>| if own.is_empty() { vec![[0.0, 1.0]] } else { own.clone() };
        let rectangles = whole(&across).into_iter().cartesian_product(whole(&up)).take(MOST_QUERIES);
        (across.len() + up.len() > 0).then(|| rectangles.map(|([a, b], [c, d])| [a, b, c, d]).collect())
    };
    let all = ranges.chunk_by(|a, b| a[0] == b[0]).filter_map(of_query).collect_vec();
    all.iter().step_by(all.len().div_ceil(MOST_QUERIES).max(1)).cloned().collect()
}

fn draw(table: &str, axes: &[Axis; 2], files: &[Option<Rectangle>], queries: &[Vec<Rectangle>]) -> String {
    let (width, height, bottom) = (LEFT + SIDE + 40.0, TOP + SIDE + 60.0, TOP + SIDE);
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}" font-family="sans-serif" font-size="12">"#
    );
    let mut add = |element: String| write!(svg, "\n{element}").expect("writing to a string cannot fail");
    let text = |x: f64, y: f64, attributes: &str, text: &str| {
        format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{}</text>"#, escape(text))
    };
    add(r#"<rect width="100%" height="100%" fill="white"/>"#.into());
    let legend = if queries.is_empty() { String::new() } else { format!(", and {} queries in black", queries.len()) };
    add(text(LEFT, TOP - 14.0, r#"font-size="16""#, &format!("{table}: {} files{legend}", files.len())));

    let rectangle = |[left, right, low, high]: Rectangle, paint: &str| {
        let [width, height] = [right - left, high - low].map(|side| (side * SIDE).max(0.1));
        let (x, y) = (LEFT + left * SIDE, bottom - high * SIDE);
        format!(r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" {paint}/>"#)
    };
    for (index, file) in files.iter().enumerate() {
        let hue = index * 137 % 360;
        let paint = format!(r#"fill="hsl({hue},70%,50%)" fill-opacity="0.2" stroke="hsl({hue},70%,35%)""#);
        file.iter().for_each(|file| add(rectangle(*file, &paint)));
    }
    for query in queries.iter().flatten() {
        add(rectangle(*query, r#"fill="none" stroke="black" stroke-opacity="0.6" stroke-dasharray="4 2""#));
    }
    axes[0]
        .ticks()
        .for_each(|(at, label)| add(text(LEFT + at * SIDE, bottom + 18.0, r#"text-anchor="middle""#, &label)));
    axes[1]
        .ticks()
        .for_each(|(at, label)| add(text(LEFT - 8.0, bottom - at * SIDE + 4.0, r#"text-anchor="end""#, &label)));
    add(text(LEFT + SIDE / 2.0, bottom + 44.0, r#"text-anchor="middle" font-size="14""#, &axes[0].name));
    add(text(-TOP - SIDE / 2.0, 20.0, r#"text-anchor="middle" font-size="14" transform="rotate(-90)""#, &axes[1].name));
    svg + "\n</svg>\n"
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}
