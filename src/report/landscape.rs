//! Drawing a tuning's trials: against one parameter, or coloured by their scores over two.

use std::ops::Range;

use plotters::prelude::*;

use super::panel::{Area, Drawn, LABEL, TITLE, colour_bar, short};

/// Cells along each side of the shading between the trials.
const CELLS: usize = 96;
/// Five points of viridis, from the worst score to the best.
const SHADES: [[f64; 3]; 5] =
    [[68.0, 1.0, 84.0], [59.0, 82.0, 139.0], [33.0, 145.0, 140.0], [94.0, 201.0, 98.0], [253.0, 231.0, 37.0]];
const BEST: RGBColor = RGBColor(220, 30, 40);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Finished,
    Pruned,
    Failed,
    Best,
}

/// One value for each trial.
#[derive(Clone)]
pub struct Axis {
    pub name: String,
    pub values: Vec<f64>,
    pub is_log: bool,
}

pub struct Landscape {
    pub title: String,
    pub axes: [Axis; 2],
    pub marks: Vec<Mark>,
    /// The scores, unless they are the second axis, and the ones at the two ends of the colours.
    pub scores: Option<(Vec<f64>, (f64, f64))>,
    /// Shades the plane between the trials, which means something only if no third parameter varies.
    pub is_shaded: bool,
}

impl Axis {
    fn place(&self, trial: usize) -> f64 {
        if self.is_log { self.values[trial].log10() } else { self.values[trial] }
    }

    fn range(&self) -> Range<f64> {
        let places = (0..self.values.len()).map(|trial| self.place(trial)).filter(|place| place.abs() < 1e300);
        let (low, high) = places.fold((f64::MAX, f64::MIN), |(low, high), place| (low.min(place), high.max(place)));
        let (low, high) = if low <= high { (low, high) } else { (0.0, 1.0) };
        let margin = (0.04 * (high - low)).max(1e-3 * high.abs()).max(1e-12);
        low - margin..high + margin
    }

    fn label(&self, place: f64) -> String {
        short(if self.is_log { 10f64.powf(place) } else { place })
    }
}

fn shade((worst, best): (f64, f64), score: f64) -> [u8; 3] {
    let level = 4.0 * ((score - worst) / (best - worst)).clamp(0.0, 1.0);
    let below = (level as usize).min(3);
    [0, 1, 2].map(|part| {
        (SHADES[below][part] + (level - below as f64) * (SHADES[below + 1][part] - SHADES[below][part])) as u8
    })
}

impl Landscape {
    fn colour(&self, score: Option<f64>) -> RGBColor {
        let [red, green, blue] =
            self.scores.as_ref().zip(score).map_or([68, 119, 170], |((_, window), score)| shade(*window, score));
        RGBColor(red, green, blue)
    }

    pub fn draw(&self, area: &Area<'_>) -> Drawn {
        let ([x, y], height) = (&self.axes, area.dim_in_pixel().1 as i32);
        let (across, up) = (x.range(), y.range());
        let mut chart = ChartBuilder::on(area)
            .caption(&self.title, TITLE)
            .margin(16)
            .margin_bottom(52)
            .margin_right(if self.scores.is_some() { 140 } else { 32 })
            .x_label_area_size(64)
            .y_label_area_size(128)
            .build_cartesian_2d(across.clone(), up.clone())?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(&x.name).y_desc(&y.name).label_style(LABEL).x_labels(6).y_labels(8);
        mesh.light_line_style(TRANSPARENT).bold_line_style(BLACK.mix(0.1));
        mesh.x_label_formatter(&|at| x.label(*at)).y_label_formatter(&|at| y.label(*at)).draw()?;

        // A trial that failed has no score, and stands at the foot of the plot.
        let spot = |trial: usize| (x.place(trial), if y.place(trial).is_finite() { y.place(trial) } else { up.start });
        let score = |trial: usize| Some(self.scores.as_ref()?.0[trial]).filter(|score| score.is_finite());
        let size = ((across.end - across.start) / CELLS as f64, (up.end - up.start) / CELLS as f64);
        let known: Vec<_> = (0..self.marks.len()).filter_map(|trial| Some((spot(trial), score(trial)?))).collect();
        let cell = |index: usize| {
            let corner = (across.start + size.0 * (index % CELLS) as f64, up.start + size.1 * (index / CELLS) as f64);
            // Shepard's interpolation, by the inverse sixth power of the distance.
            let (total, weights) = known.iter().fold((0.0, 0.0), |(total, weights), ((x, y), score)| {
                let weight =
                    (((x - corner.0) / size.0 - 0.5).powi(2) + ((y - corner.1) / size.1 - 0.5).powi(2) + 0.1).powi(-3);
                (total + weight * score, weights + weight)
            });
            Rectangle::new(
                [corner, (corner.0 + size.0, corner.1 + size.1)],
                self.colour(Some(total / weights)).filled(),
            )
        };
        chart.draw_series((0..CELLS * CELLS).filter(|_| self.is_shaded && !known.is_empty()).map(cell))?;

        let symbol = |mark: Mark, at: (i32, i32), colour: RGBColor| -> Drawn {
            match mark {
                Mark::Failed => area.draw(&Cross::new(at, 7, BLACK.stroke_width(3)))?,
                Mark::Pruned => {
                    area.draw(&TriangleMarker::new(at, 10, BLACK.filled()))?;
                    area.draw(&TriangleMarker::new(at, 7, WHITE.filled()))?;
                }
                Mark::Finished | Mark::Best => {
                    let (radius, rim) = if mark == Mark::Best { (12, BEST) } else { (8, BLACK) };
                    area.draw(&Circle::new(at, radius + 2, WHITE.filled()))?;
                    area.draw(&Circle::new(at, radius, rim.filled()))?;
                    area.draw(&Circle::new(at, 6, colour.filled()))?;
                }
            }
            Ok(())
        };
        let (origin, mut left) = (area.get_base_pixel(), 124);
        for (mark, name) in
            [(Mark::Failed, "failed"), (Mark::Pruned, "pruned"), (Mark::Finished, "finished"), (Mark::Best, "best")]
        {
            for trial in (0..self.marks.len()).filter(|&trial| self.marks[trial] == mark) {
                let at = chart.backend_coord(&spot(trial));
                symbol(mark, (at.0 - origin.0, at.1 - origin.1), self.colour(score(trial)))?;
            }
            if self.marks.contains(&mark) {
                symbol(mark, (left, height - 22), self.scores.as_ref().map_or(self.colour(None), |_| WHITE))?;
                area.draw(&Text::new(name, (left + 18, height - 34), LABEL))?;
                left += 150;
            }
        }
        let Some((_, window)) = self.scores else { return Ok(()) };
        let top = chart.backend_coord(&(across.end, up.end));
        let bottom = chart.backend_coord(&(across.end, up.start)).1;
        colour_bar(area, (top.0 - origin.0 + 12, top.1 - origin.1), bottom - top.1, window, &|score| {
            shade(window, score)
        })
    }
}
