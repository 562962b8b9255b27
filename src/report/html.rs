//! The report as one self-contained page.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::panel::{Panel, sheet, short};
use super::result::Summary;
use crate::Result;

const STYLE: &str = "body{font:16px/1.5 system-ui,sans-serif;color:#1c1c1c;background:#fff;max-width:75rem;margin:2rem auto;padding:0 1rem}\
h2{margin-top:2rem;border-bottom:1px solid #ddd;overflow-wrap:anywhere}\
.panels{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(21rem,100%),1fr));gap:.5rem}img{width:100%}\
.table{overflow-x:auto}table{border-collapse:collapse}\
td,th{padding:.2rem .8rem;text-align:right;border-bottom:1px solid #eee;font-variant-numeric:tabular-nums}\
td:first-child,th:first-child{text-align:left}pre{background:#f6f6f6;padding:1rem;overflow-x:auto}summary{cursor:pointer}";

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn table(head: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let head: String = head.iter().map(|name| format!("<th>{}</th>", escape(name))).collect();
    let row = |cells: Vec<String>| {
        format!("<tr>{}</tr>\n", cells.iter().map(|cell| format!("<td>{}</td>", escape(cell))).collect::<String>())
    };
    format!("<div class=\"table\"><table><tr>{head}</tr>\n{}</table></div>\n", rows.map(row).collect::<String>())
}

fn panels(panels: &[Panel]) -> Result<String> {
    let image = |panel: &Panel| {
        Ok(format!(
            "<img alt=\"{}\" src=\"data:image/png;base64,{}\">\n",
            escape(panel.title()),
            BASE64_STANDARD.encode(sheet(&[panel])?)
        ))
    };
    Ok(format!("<div class=\"panels\">{}</div>\n", panels.iter().map(image).collect::<Result<String>>()?))
}

pub fn page(results: &[Summary], plots: &[Panel]) -> Result<String> {
    let title = escape(if let [only] = results { &only.label } else { "Comparison" });
    let columns: Vec<_> = ["passes", "seconds", "objective", "error", "psnr", "ssim"]
        .into_iter()
        .filter(|name| results.iter().any(|result| result.history.column(name).is_some()))
        .collect();
    let row = |result: &Summary| {
        let numbers = columns.iter().map(|name| result.history.last(name).map_or(String::new(), short));
        [result.label.clone(), result.stop_reason.clone(), short(result.ranks)].into_iter().chain(numbers).collect()
    };
    let mut body = table(&[&["result", "stopped", "ranks"], &columns[..]].concat(), results.iter().map(row));
    let mut pictures = String::new();
    for result in results.iter().filter(|result| !result.pictures.is_empty() || result.tuning.is_some()) {
        let best = result.tuning.as_ref().map_or(String::new(), |tuning| {
            table(&["best trial", "value"], tuning.best.iter().map(|(name, value)| vec![name.clone(), short(*value)]))
        });
        pictures += &format!("<h2>{}</h2>\n{best}{}", escape(&result.name), panels(&result.pictures)?);
    }
    let curves = if plots.is_empty() { String::new() } else { format!("<h2>Convergence</h2>\n{}", panels(plots)?) };
    // A comparison is about its curves.
    body.extend(if results.len() > 1 { [curves, pictures] } else { [pictures, curves] });
    body += "<h2>Timing and config</h2>\n";
    for result in results {
        let phases = result.timing.iter().map(|(phase, [seconds, calls, imbalance])| {
            vec![phase.clone(), short(*seconds), calls.to_string(), format!("{:.0} %", 100.0 * imbalance)]
        });
        let timing = if result.timing.is_empty() {
            String::new()
        } else {
            table(&["phase", "seconds", "calls", "imbalance"], phases)
        };
        let open = if results.len() == 1 { " open" } else { "" };
        body += &format!(
            "<details{open}><summary>{}</summary>\n{timing}<pre>{}</pre></details>\n",
            escape(&result.name),
            escape(&result.config)
        );
    }
    Ok(format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>{title} - Resolvent</title><style>{STYLE}</style></head>\n<body><h1>{title}</h1>\n{body}</body></html>\n"
    ))
}
