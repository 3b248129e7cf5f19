//! The results as bar charts in SVG: a row for each scenario, a column for each measure.

use maud::html;

use crate::scenario::Scenario;
use crate::{Cell, STRATEGIES};

type Measure = (&'static str, fn(&Cell) -> f64);

const MEASURES: [Measure; 3] = [
    ("steps lost", |cell| cell.lost),
    ("attempts wasted", |cell| cell.wasted),
    ("seconds to finish", |cell| cell.seconds),
];

pub fn svg(results: &[(Scenario, Vec<Cell>)]) -> String {
    let (row_height, column_width, left) = (STRATEGIES.len() * 13 + 16, 230, 330);
    let (width, height) = (left + MEASURES.len() * column_width, 30 + results.len() * row_height);
    html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (width) " " (height) } font-family="sans-serif" font-size="11" {
            rect width="100%" height="100%" fill="#fff" {}
            @for (column, (title, _)) in MEASURES.iter().enumerate() {
                text x=(left + column * column_width) y="18" font-weight="bold" font-size="13" { (title) }
            }
            @for (row, (scenario, cells)) in results.iter().enumerate() {
                @let top = 30 + row * row_height;
                text x="8" y=(top + 10) font-weight="bold" font-size="13" { (scenario.name()) }
                @for (line, ((name, _), cell)) in STRATEGIES.iter().zip(cells).enumerate() {
                    @let y = top + line * 13;
                    text x=(left - 6) y=(y + 9) text-anchor="end" { (name) }
                    @for (column, (_, measure)) in MEASURES.iter().enumerate() {
                        @let (x, length) = (left + column * column_width, (170.0 * measure(cell) / cells.iter().map(measure).fold(1.0, f64::max)) as usize + 1);
                        rect x=(x) y=(y) width=(length) height="10" fill=(if name.starts_with("retryd") { "#1d5fc2" } else { "#9aa6b5" }) {}
                        text x=(x + length + 4) y=(y + 9) { (format!("{:.1}", measure(cell))) }
                    }
                }
            }
        }
    }
    .into_string()
}
