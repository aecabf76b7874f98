//! `serac plot`: each file's bounding box, in rank space.

use std::fmt::Write;
use std::path::Path;

use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{Result, TableReference, exec_datafusion_err, plan_err};
use datafusion::prelude::SessionContext;

use crate::SeracContext;

const RANGES: usize = 400;
const SIDE: f64 = 480.0;
const LEFT: f64 = 120.0;
const TOP: f64 = 40.0;
const TICKS: usize = 4;
const LABEL_CHARS: usize = 12;

pub(super) async fn plot(context: &SessionContext, table: &str, columns: &[String], output: &Path) -> Result<()> {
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
    let labels = |value, rank| {
        format!("SELECT min({value}) FROM {ranked} WHERE {rank} IS NOT NULL GROUP BY {rank} ORDER BY {rank}")
    };
    let axes = [
        (&x[0], rows(context, &labels("a", "x")).await?.concat()),
        (&y[0], rows(context, &labels("b", "y")).await?.concat()),
    ];
    std::fs::write(output, draw(table, &axes, &boxes))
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

/// Each axis has a name, and the least value in each of its ranges.
fn draw(table: &str, axes: &[(&String, Vec<String>); 2], boxes: &[Vec<String>]) -> String {
    let (width, height, bottom) = (LEFT + SIDE + 40.0, TOP + SIDE + 60.0, TOP + SIDE);
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}" font-family="sans-serif" font-size="12">"#
    );
    let mut add = |element: String| write!(svg, "\n{element}").expect("writing to a string cannot fail");
    let text = |x: f64, y: f64, attributes: &str, text: &str| {
        format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{}</text>"#, escape(text))
    };
    add(r#"<rect width="100%" height="100%" fill="white"/>"#.into());
    add(text(LEFT, TOP - 14.0, r#"font-size="16""#, &format!("{table}: {} files", boxes.len())));

    let [x_step, y_step] = [0, 1].map(|axis| SIDE / axes[axis].1.len().max(1) as f64);
    for (index, bounds) in boxes.iter().enumerate() {
        // A file with only NULL in a column has no box.
        let Ok(&[left, right, low, high]) =
            bounds.iter().map(|bound| bound.parse()).collect::<Result<Vec<f64>, _>>().as_deref()
        else {
            continue;
        };
        let (x, y, hue) = (LEFT + left * x_step, bottom - high * y_step, index * 137 % 360);
        add(format!(
            r#"<rect x="{x:.1}" y="{y:.1}" width="{:.1}" height="{:.1}" fill="hsl({hue},70%,50%)" fill-opacity="0.2" stroke="hsl({hue},70%,35%)"/>"#,
            (right - left) * x_step,
            (high - low) * y_step
        ));
    }
    let ticks = |labels: &[String]| {
        let mut places: Vec<_> = (0..=TICKS).map(|tick| labels.len().saturating_sub(1) * tick / TICKS).collect();
        places.dedup();
        places
            .into_iter()
            .filter_map(|at| Some((at as f64 + 0.5, labels.get(at)?.chars().take(LABEL_CHARS).collect::<String>())))
            .collect::<Vec<_>>()
    };
    ticks(&axes[0].1)
        .iter()
        .for_each(|(at, label)| add(text(LEFT + at * x_step, bottom + 18.0, r#"text-anchor="middle""#, label)));
    ticks(&axes[1].1)
        .iter()
        .for_each(|(at, label)| add(text(LEFT - 8.0, bottom - at * y_step + 4.0, r#"text-anchor="end""#, label)));
    add(text(LEFT + SIDE / 2.0, bottom + 44.0, r#"text-anchor="middle" font-size="14""#, axes[0].0));
    add(text(-TOP - SIDE / 2.0, 20.0, r#"text-anchor="middle" font-size="14" transform="rotate(-90)""#, axes[1].0));
    svg + "\n</svg>\n"
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}
