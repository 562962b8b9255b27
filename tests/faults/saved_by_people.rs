//! A job as it comes from a laptop: Windows text, and names with spaces, accents and markup.

use crate::support::{Folder, Ran, rank_counts};

fn from_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', " \t\r\n"))
}

#[test]
fn a_job_from_windows_in_an_awkward_folder_gives_the_same_solution() {
    let config = |data: &str, angles: &str| {
        format!("[problem]\nkind = 'ct'\ndata = '{data}'\nangles_deg = '{angles}'\ncentre = 11.5\n[stop]\npasses = 3\n")
    };
    let angles: String = (0..20).map(|view| format!("{}\n", 9 * view)).collect();
    let lines: Vec<_> = (0..20 * 24).map(|i| (64.0 - (f64::from(i % 24) - 11.5).powi(2)).max(0.0).sqrt()).collect();
    let folder = Folder::with_job(&config("lines.npy", "angles.txt"));
    folder.write("angles.txt", &angles);
    folder.write_array("lines.npy", &[20, 24], lines.clone());

    let inner = "Données [été] 2: l'os";
    std::fs::create_dir(folder.path(inner)).unwrap();
    folder.write(&format!("{inner}/mon étude.toml"), from_windows(&config("lignes à 9°.hv.npy", "ángulos 1.TXT")));
    folder.write(&format!("{inner}/ángulos 1.TXT"), from_windows(&angles));
    folder.write_array(&format!("{inner}/lignes à 9°.hv.npy"), &[20, 24], lines);
    for &ranks in [1].iter().chain(rank_counts(&[2])) {
        let arguments = [format!("{inner}/mon étude.toml"), format!("output.export=[\"{inner}/coupe n°1.hv\"]")];
        let ran = Ran::of(folder.command(ranks, "run --restart").args(arguments));
        assert_eq!(ran.status, 0, "{ran:?}");
        let expected = folder.solve(ranks, "").solution();
        assert_eq!(folder.open("mon étude.result.h5").solution(), expected);
        let exported = resolvent::formats::open(&folder.path(&format!("{inner}/coupe n°1.hv")), None).unwrap();
        assert_eq!(exported.read_all::<f64>().unwrap(), expected);
    }
}

#[test]
fn file_names_and_config_text_stay_text_in_the_report() {
    let markup = "\"><img src=x onerror=alert(1)><script>&lt;";
    let folder = Folder::with_job(&format!("problem = {{ kind = 'denoise', data = '{markup}.npy' }}\nstop.passes = 2"));
    folder.write_array(&format!("{markup}.npy"), &[9, 9], (0..81).map(f64::from).collect());
    folder.solve(1, "");
    let named = format!("{markup}.h5");
    std::fs::copy(folder.path("job.result.h5"), folder.path(&named)).unwrap();
    for others in ["", "job.result.h5"] {
        assert_eq!(Ran::of(folder.command(1, &format!("report -o page.html {others}")).arg(&named)).status, 0);
        let page = std::fs::read_to_string(folder.path("page.html")).unwrap();
        let escaped = "&quot;&gt;&lt;img src=x onerror=alert(1)&gt;&lt;script&gt;&amp;lt;";
        assert!(page.contains(&format!("{escaped}.h5")) && page.contains(&format!("{escaped}.npy")));
        assert!(!page.replace(escaped, "").contains("onerror"));
    }
}

#[test]
fn a_first_row_that_is_not_quite_numbers_is_not_taken_for_a_title() {
    let read = |text: &str| resolvent::formats::numbers::parse(text).and_then(|array| array.read_all::<f64>());
    assert_eq!(read("Scan 12\nangle\n\u{2212}90\n0\n").unwrap(), [-90.0, 0.0]);
    assert_eq!(read("\"\",\"angle\"\n\"1\",5\n").unwrap(), [1.0, 5.0]);
    for first in ["n/a", "#DIV/0!", "\"\"", "about 5", "\u{ff15}", "(5)", "-5°"] {
        assert!(read(&format!("angle\n{first}\n7\n")).is_err_and(|error| error.message.contains("line 2")), "{first}");
    }
}
