//! The geometry of a cylindrical PET scanner's sinograms.

use super::Header;
use super::header::{MAX_SIDE, standard};
use crate::Result;

/// The sinograms whose ring differences lie in a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment {
    pub least_difference: i32,
    pub greatest_difference: i32,
    pub planes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeOfFlight {
    pub bins: usize,
    /// A bin's width, after mashing.
    pub bin_ps: f64,
    pub fwhm_ps: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scanner {
    pub rings: usize,
    pub detectors_per_ring: usize,
    /// To where photons interact, on average.
    pub radius_mm: f64,
    pub ring_spacing_mm: f64,
    pub views: usize,
    /// The scanner's own tilt, without the offset that mashing implies.
    pub view_offset_deg: f64,
    pub bins: usize,
    pub arc_corrected: bool,
    /// The width of an arc-corrected bin, and of a voxel by default.
    pub bin_mm: f64,
    /// By increasing ring difference.
    pub segments: Vec<Segment>,
    pub time_of_flight: Option<TimeOfFlight>,
}

/// Whether the axial coordinate is stored inside the view, and not outside it.
pub fn is_stored_by_view(header: &Header) -> Result<bool> {
    let label = |axis: usize, choices: &[&'static str]| {
        header.needed(&format!("matrix axis label [{axis}]"), |header, key| header.choice(key, choices))
    };
    label(1, &["tangential coordinate"])?;
    let by_view = label(2, &["axial coordinate", "view"])? != "view";
    label(3, &[if by_view { "view" } else { "axial coordinate" }])?;
    label(4, &["segment"])?;
    Ok(by_view)
}

/// The segments in the order of the file.
pub fn stored_segments(header: &Header) -> Result<Vec<Segment>> {
    let count = header.size("matrix size [4]")?;
    let each = |key: &str, least: i32| {
        let values = header.needed(key, Header::list::<i32>)?;
        header.ensure(values.len() == count, key, format!("has {} entries for {count} segments", values.len()))?;
        header.ensure(values.iter().all(|value| (least..=MAX_SIDE as i32).contains(value)), key, "is out of range")?;
        Ok::<_, crate::Error>(values)
    };
    let planes = each(if is_stored_by_view(header)? { "matrix size [2]" } else { "matrix size [3]" }, 1)?;
    let least = each("minimum ring difference per segment", -(MAX_SIDE as i32))?;
    let greatest = each("maximum ring difference per segment", -(MAX_SIDE as i32))?;
    let segment =
        |i: usize| Segment { least_difference: least[i], greatest_difference: greatest[i], planes: planes[i] as usize };
    Ok((0..count).map(segment).collect())
}

fn is_arc_corrected(header: &Header) -> Result<bool> {
    const KEY: &str = "applied corrections";
    let corrections: Vec<_> = header.needed(KEY, Header::list::<String>)?.iter().map(|name| standard(name)).collect();
    let is_arc = |name: &String| matches!(name.as_str(), "arccorrection" | "arccorrected");
    let are_counts = corrections.iter().all(|name| is_arc(name) || name == "none");
    header.ensure(are_counts, KEY, "may hold only None or arc correction: the others belong in the model")?;
    Ok(corrections.iter().any(is_arc))
}

fn time_of_flight(header: &Header) -> Result<Option<TimeOfFlight>> {
    if header.needed("number of dimensions", |header, key| header.choice(key, &["4", "5"]))? == "4" {
        return Ok(None);
    }
    header.choice("matrix axis label [5]", &["timing positions"])?;
    let bins = header.size("matrix size [5]")?;
    if bins == 1 {
        return Ok(None);
    }
    header.ensure(bins % 2 == 1, "matrix size [5]", "must be odd, so that one bin is centred")?;
    let in_order = header.list::<i32>("TOF bin order")?.is_none_or(|order| order.is_sorted());
    header.ensure(in_order, "TOF bin order", "is supported only if it increases")?;
    let mashing = header.size("TOF mashing factor")? as f64;
    let bin_ps = mashing * header.positive("Size of unmashed TOF time bins (ps)")?;
    Ok(Some(TimeOfFlight { bins, bin_ps, fwhm_ps: header.positive("TOF timing resolution (ps)")? }))
}

impl Scanner {
    pub fn read(header: &Header) -> Result<Self> {
        const DIAMETER: &str = "Inner ring diameter (cm)";
        const DEPTH: &str = "Average depth of interaction (cm)";
        header.choice("PET data type", &["Emission"])?;
        header.choice("Scanner geometry (BlocksOnCylindrical/Cylindrical/Generic)", &["Cylindrical"])?;
        header.choice("Number of detector layers", &["1", "0", "-1"])?;
        let is_described = header.text(DIAMETER)?.is_some();
        header.ensure(
            is_described,
            DIAMETER,
            "is missing; Resolvent does not look up `originating system`, so add it",
        )?;
        let depth = header.needed(DEPTH, Header::number)?;
        header.ensure(depth >= 0.0, DEPTH, "must not be negative")?;
        let radius_mm = 5.0 * header.positive(DIAMETER)? + 10.0 * depth;
        let detectors_per_ring = header.size("Number of detectors per ring")?;
        let arc_corrected = is_arc_corrected(header)?;
        let width = |key: &str| Ok::<_, crate::Error>(header.number(key)?.filter(|&cm| cm > 0.0).map(|cm| 10.0 * cm));
        let bin_mm = match (arc_corrected, width("effective central bin size (cm)")?) {
            (true, Some(effective)) => effective,
            (true, None) => 10.0 * header.positive("Default bin size (cm)")?,
            (false, _) => {
                width("Default bin size (cm)")?.unwrap_or(std::f64::consts::PI * radius_mm / detectors_per_ring as f64)
            }
        };
        let mut segments = stored_segments(header)?;
        segments.sort();
        let scanner = Self {
            rings: header.size("Number of rings")?,
            detectors_per_ring,
            radius_mm,
            ring_spacing_mm: 10.0 * header.positive("Distance between rings (cm)")?,
            views: header.size(if is_stored_by_view(header)? { "matrix size [3]" } else { "matrix size [2]" })?,
            view_offset_deg: header.number("View offset (degrees)")?.unwrap_or(0.0),
            bins: header.size("matrix size [1]")?,
            arc_corrected,
            bin_mm,
            segments,
            time_of_flight: time_of_flight(header)?,
        };
        scanner.check(header)?;
        Ok(scanner)
    }

    fn check(&self, header: &Header) -> Result<()> {
        let mut below = -(self.rings as i32);
        for segment in &self.segments {
            let Segment { least_difference: least, greatest_difference: greatest, planes } = *segment;
            let is_in_turn = below < least && least <= greatest && greatest < self.rings as i32;
            let key = "minimum ring difference per segment";
            header.ensure(
                is_in_turn,
                key,
                format!("gives {least} to {greatest}, which overlaps another or exceeds the rings"),
            )?;
            let most = Segment::whole(self.rings, least, greatest).planes;
            header.ensure(planes <= most, "Number of rings", format!("is too few for a segment of {planes} planes"))?;
            below = greatest;
        }
        header.ensure(self.fits_ring(), "matrix size [1]", "is more bins than fit inside the ring")
    }

    pub fn fits_ring(&self) -> bool {
        match self.arc_corrected {
            true => (self.bins / 2) as f64 * self.bin_mm < self.radius_mm,
            false => self.bins < self.detectors_per_ring,
        }
    }

    /// Sinograms over all the segments.
    pub fn planes(&self) -> usize {
        self.segments.iter().map(|segment| segment.planes).sum()
    }

    /// The lines of a header that describe it.
    pub fn keys(&self) -> String {
        let list = |field: fn(&Segment) -> i32| {
            format!(
                "{{{}}}",
                self.segments.iter().map(|segment| field(segment).to_string()).collect::<Vec<_>>().join(",")
            )
        };
        let mut axes = vec![
            ("tangential coordinate", self.bins.to_string()),
            ("axial coordinate", list(|segment| segment.planes as i32)),
            ("view", self.views.to_string()),
            ("segment", self.segments.len().to_string()),
        ];
        axes.extend(self.time_of_flight.map(|timing| ("timing positions", timing.bins.to_string())));
        let mut lines = vec![
            "!PET data type := Emission".to_owned(),
            format!("applied corrections := {{{}}}", if self.arc_corrected { "arc correction" } else { "None" }),
            format!("number of dimensions := {}", axes.len()),
        ];
        for ((label, size), axis) in axes.iter().zip(1..) {
            lines.push(format!("matrix axis label [{axis}] := {label}\n!matrix size [{axis}] := {size}"));
        }
        lines.extend([
            format!("minimum ring difference per segment := {}", list(|segment| segment.least_difference)),
            format!("maximum ring difference per segment := {}", list(|segment| segment.greatest_difference)),
            format!("Number of rings := {}", self.rings),
            format!("Number of detectors per ring := {}", self.detectors_per_ring),
            format!("Inner ring diameter (cm) := {}", self.radius_mm / 5.0),
            "Average depth of interaction (cm) := 0".into(),
            format!("Distance between rings (cm) := {}", self.ring_spacing_mm / 10.0),
            format!("Default bin size (cm) := {}", self.bin_mm / 10.0),
            format!("View offset (degrees) := {}", self.view_offset_deg),
            format!("Maximum number of non-arc-corrected bins := {}", self.bins),
            format!("Default number of arc-corrected bins := {}", self.bins),
        ]);
        lines.extend(self.time_of_flight.map(|TimeOfFlight { bins, bin_ps, fwhm_ps }| {
            format!(
                "TOF mashing factor := 1\nMaximum number of (unmashed) TOF time bins := {bins}\n\
                 Size of unmashed TOF time bins (ps) := {bin_ps}\nTOF timing resolution (ps) := {fwhm_ps}"
            )
        }));
        lines.join("\n") + "\n"
    }
}

impl Segment {
    /// The segment with every plane that this many rings give it.
    pub fn whole(rings: usize, least_difference: i32, greatest_difference: i32) -> Self {
        let nearest = least_difference.max(-greatest_difference).max(0) as usize;
        let pairs = rings - nearest;
        let planes = if least_difference == greatest_difference { pairs } else { 2 * pairs - 1 };
        Self { least_difference, greatest_difference, planes }
    }

    /// Whether it sums several ring differences. Its planes are then half a ring apart, and not a whole one.
    pub fn is_compressed(&self) -> bool {
        self.least_difference != self.greatest_difference
    }
}
