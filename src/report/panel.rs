//! Drawing one picture or one plot.

use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;

use super::landscape::Landscape;
use crate::formats::png;
use crate::{Error, Result};

const SIZE: (u32, u32) = (760, 680);
/// Pixels beside and below a picture.
const BAR_ROOM: u32 = 150;
const CAPTION_ROOM: u32 = 56;
pub(super) const TITLE: (&str, u32) = ("sans-serif", 32);
pub(super) const LABEL: (&str, u32) = ("sans-serif", 25);
/// The axis of a signal, which is never drawn on a logarithmic scale.
const ENTRY: &str = "entry";
/// Paul Tol's bright and muted colours, which people with colour blindness can tell apart.
const COLOURS: [RGBColor; 8] = [
    RGBColor(68, 119, 170),
    RGBColor(238, 102, 119),
    RGBColor(34, 136, 51),
    RGBColor(204, 187, 68),
    RGBColor(102, 204, 238),
    RGBColor(170, 51, 119),
    RGBColor(51, 34, 136),
    RGBColor(120, 120, 120),
];

pub(super) type Area<'a> = DrawingArea<BitMapBackend<'a>, Shift>;
pub(super) type Drawn = Result<(), Box<dyn std::error::Error>>;

pub enum Panel {
    Picture(Picture),
    Curves(Curves),
    Landscape(Landscape),
}

pub struct Picture {
    pub title: String,
    /// What its axes are, and how far they reach.
    pub caption: String,
    pub shape: [usize; 2],
    pub values: Vec<f64>,
    /// A pixel's height over its width.
    pub aspect: f64,
    /// The values at the two ends of the colour bar.
    pub window: (f64, f64),
    /// Blue through white to red, in place of grey.
    pub is_signed: bool,
}

pub struct Curves {
    pub title: String,
    pub axis: String,
    pub lines: Vec<(String, Vec<(f64, f64)>)>,
}

/// A number in three or four digits.
pub fn short(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-3..1e5 => {
            let text = format!("{value:.*}", (3.0 - size.log10().floor()).max(0.0) as usize);
            if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
        }
        _ => format!("{value:.2e}").replace(".00e", "e"),
    }
}

impl Picture {
    pub fn new(title: &str, shape: [usize; 2], values: Vec<f64>) -> Self {
        let (title, caption, window) = (title.into(), String::new(), Self::window(&values));
        Self { title, caption, shape, window, values, aspect: 1.0, is_signed: false }
    }

    /// The range of all but the most extreme thousandth at each end.
    pub fn window(values: &[f64]) -> (f64, f64) {
        let mut sorted: Vec<_> = values.iter().copied().filter(|value| value.is_finite()).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let ends =
            |skip: usize| Some((*sorted.get(skip)?, sorted[sorted.len() - 1 - skip])).filter(|(low, high)| low < high);
        let only = sorted.first().copied().unwrap_or(0.0);
        ends(sorted.len() / 1000).or(ends(0)).unwrap_or(if only > 0.0 { (0.0, only) } else { (only, only + 1.0) })
    }

    pub fn signed(self) -> Self {
        let reach = self.window.0.abs().max(self.window.1.abs());
        Self { window: (-reach, reach), is_signed: true, ..self }
    }

    fn colour(&self, value: f64) -> [u8; 3] {
        let level = ((value - self.window.0) / (self.window.1 - self.window.0)).clamp(0.0, 1.0);
        if !self.is_signed {
            return [(255.0 * level) as u8; 3];
        }
        let end = if level < 0.5 { [33.0, 102.0, 172.0] } else { [178.0, 24.0, 43.0] };
        end.map(|part| (255.0 + (part - 255.0) * (2.0 * level - 1.0).abs()) as u8)
    }

    fn draw(&self, area: &Area<'_>) -> Drawn {
        let area = area.titled(&self.title, TITLE)?;
        let (room, [rows, columns]) = (area.dim_in_pixel(), self.shape);
        let tallness = (self.aspect * rows as f64 / columns as f64).clamp(0.1, 10.0);
        let width = f64::from(room.0 - BAR_ROOM).min(f64::from(room.1 - CAPTION_ROOM) / tallness) as usize;
        let height = (width as f64 * tallness) as usize;
        // Each pixel of the panel is the mean of the entries that it covers, or the nearest one.
        let covered = |pixel: usize, pixels: usize, len: usize| {
            pixel * len / pixels..((pixel + 1) * len / pixels).max(pixel * len / pixels + 1)
        };
        let mut bytes = Vec::new();
        for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
            let (down, across) = (covered(y, height, rows), covered(x, width, columns));
            let total: f64 = down.clone().flat_map(|row| &self.values[row * columns..][across.clone()]).sum();
            bytes.extend(self.colour(total / (down.len() * across.len()) as f64));
        }
        let top = 8 + ((room.1 - CAPTION_ROOM) as i32 - height as i32) / 2;
        let left = 10 + ((room.0 - BAR_ROOM) as i32 - width as i32) / 2;
        area.draw(&Text::new(self.caption.as_str(), (10, top + height as i32 + 8), LABEL))?;
        area.draw(
            &BitMapElement::with_owned_buffer((left, top), (width as u32, height as u32), bytes)
                .ok_or("the picture is empty")?,
        )?;
        colour_bar(&area, (left + width as i32 + 8, top), height as i32, self.window, &|value| self.colour(value))
    }
}

/// A bar from the window's second value at the top to its first at the bottom.
pub(super) fn colour_bar(
    area: &Area<'_>,
    (bar, top): (i32, i32),
    height: i32,
    (low, high): (f64, f64),
    colour: &dyn Fn(f64) -> [u8; 3],
) -> Drawn {
    for y in 0..height {
        let [red, green, blue] = colour(high + (low - high) * f64::from(y) / f64::from(height));
        area.draw(&Rectangle::new([(bar, top + y), (bar + 14, top + y + 1)], RGBColor(red, green, blue).filled()))?;
    }
    area.draw(&Rectangle::new([(bar, top), (bar + 14, top + height)], BLACK.mix(0.4)))?;
    area.draw(&Text::new(short(high), (bar + 20, top), LABEL))?;
    Ok(area.draw(&Text::new(short(low), (bar + 20, top + height - LABEL.1 as i32), LABEL))?)
}

impl Curves {
    /// Named signals against their index.
    pub fn by_entry(title: &str, signals: impl IntoIterator<Item = (String, Vec<f64>)>) -> Self {
        let points = |values: Vec<f64>| values.into_iter().enumerate().map(|(i, value)| (i as f64, value)).collect();
        let lines = signals.into_iter().map(|(label, values)| (label, points(values))).collect();
        Self { title: title.into(), axis: ENTRY.into(), lines }
    }

    fn draw(&self, area: &Area<'_>) -> Drawn {
        let points = || self.lines.iter().flat_map(|(_, points)| points).filter(|(_, y)| y.is_finite());
        let (low, high) = points().fold((f64::MAX, f64::MIN), |(low, high), &(_, y)| (low.min(y), high.max(y)));
        let (low, high) = if low <= high { (low.max(-1e300), high.min(1e300)) } else { (0.0, 1.0) };
        let end = points().map(|&(x, _)| x).fold(1e-9, f64::max);
        if low > 0.0 && high > 20.0 * low && self.axis != ENTRY {
            return self.draw_on(area, end, (low / 1.2..high * 1.2).log_scale(), 0.0);
        }
        let margin = (0.04 * (high - low)).max(1e-6 * high.abs()).max(1e-300);
        self.draw_on(area, end, low - margin..high + margin, 1e-9 * margin)
    }

    fn draw_on<Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>>(
        &self,
        area: &Area<'_>,
        end: f64,
        range: Y,
        // The tick at zero is a sum of steps, and within this of it.
        rounding: f64,
    ) -> Drawn {
        let mut chart = ChartBuilder::on(area)
            .caption(&self.title, TITLE)
            .margin(16)
            .margin_right(36)
            .x_label_area_size(64)
            .y_label_area_size(116)
            .build_cartesian_2d(0.0..end, range)?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(&self.axis)
            .label_style(LABEL)
            .x_labels(6)
            .y_labels(8)
            .light_line_style(TRANSPARENT)
            .bold_line_style(BLACK.mix(0.1));
        mesh.x_label_formatter(&|x| short(*x))
            .y_label_formatter(&|y| short(if y.abs() < rounding { 0.0 } else { *y }))
            .draw()?;
        for (index, (label, points)) in self.lines.iter().enumerate() {
            // Once the colours run out, they come round again with thinner, paler lines.
            let lap = (index / COLOURS.len()) as u32;
            let style = COLOURS[index % COLOURS.len()].mix(1.0 - 0.25 * f64::from(lap % 3)).stroke_width(3 - lap % 3);
            let line =
                chart.draw_series(LineSeries::new(points.iter().copied().filter(|(_, y)| y.is_finite()), style))?;
            line.label(label).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        if self.lines.len() > 1 {
            let font = (LABEL.0, (360 / self.lines.len() as u32).clamp(11, LABEL.1));
            chart
                .configure_series_labels()
                .position(SeriesLabelPosition::UpperRight)
                .label_font(font)
                .background_style(WHITE.mix(0.8))
                .draw()?;
        }
        Ok(())
    }
}

impl Panel {
    pub fn title(&self) -> &str {
        let (Self::Picture(Picture { title, .. })
        | Self::Curves(Curves { title, .. })
        | Self::Landscape(Landscape { title, .. })) = self;
        title
    }

    pub fn title_mut(&mut self) -> &mut String {
        let (Self::Picture(Picture { title, .. })
        | Self::Curves(Curves { title, .. })
        | Self::Landscape(Landscape { title, .. })) = self;
        title
    }
}

/// The panels in rows of up to three, as a PNG.
pub fn sheet(panels: &[&Panel]) -> Result<Vec<u8>> {
    let columns = if panels.len() == 4 { 2 } else { panels.len().clamp(1, 3) };
    let rows = panels.len().div_ceil(columns).max(1);
    let shape = [rows * SIZE.1 as usize, columns * SIZE.0 as usize];
    let (mut pixels, mut bytes) = (vec![255; 3 * shape[0] * shape[1]], Vec::new());
    let mut draw = || -> Drawn {
        plotters::style::register_font(TITLE.0, FontStyle::Normal, dejavu::sans::regular())
            .map_err(|_| "the font is damaged")?;
        let root = BitMapBackend::with_buffer(&mut pixels, (shape[1] as u32, shape[0] as u32)).into_drawing_area();
        panels.iter().zip(root.split_evenly((rows, columns))).try_for_each(|(panel, area)| match panel {
            Panel::Picture(picture) => picture.draw(&area),
            Panel::Curves(curves) => curves.draw(&area),
            Panel::Landscape(landscape) => landscape.draw(&area),
        })
    };
    draw().map_err(Error::run)?;
    png::encode(&mut bytes, shape, ::png::ColorType::Rgb, ::png::BitDepth::Eight, &pixels).map_err(Error::run)?;
    Ok(bytes)
}
