//! The page of `recap report` in headless Chromium. Its screenshots stay in the target folder's `tmp`.

use std::process::Command;

use crate::report::{MARKUP, claude_code};
use crate::support::*;

#[test]
#[ignore = "needs Chromium: tests/run --all"]
fn the_page_fits_a_phone_and_a_laptop_loads_nothing_and_shows_markup_as_text() {
    let home = Home::new();
    let summary = format!("{MARKUP} {}", "x".repeat(600));
    let session = claude_code(json!({ "trigger": "auto" }), &summary).replace("/work/shop", "/work/<video src=x>");
    home.write("all/<iframe src=x>.jsonl", session);
    home.write("all/<embed src=x>.jsonl", "");
    home.run(&["report", "all", "--html", "page.html"]).ok();
    for (width, is_side_by_side) in [(360, false), (1366, true)] {
        let mut node = Command::new("node");
        node.arg(repo("tests/peers/open-page.mjs")).arg(home.path("page.html")).arg(width.to_string());
        let page = node.arg(scratch(&format!("report-{width}.png"))).finish().json();
        assert_eq!((number(&page["pageWidth"]), text(&page["title"])), (width, "recap report"));
        assert_eq!(page["requests"].as_array().unwrap().len(), 1, "{}", page["requests"]);
        assert_has(text(&page["text"]), &[MARKUP, "<video src=x>", "<iframe src=x>", "<embed src=x>"]);
        assert_lacks(&page["tags"].to_string(), &["script", "img", "video", "frame", "embed", "link"]);
        let size = |part: &Value, side: &str| part[side].as_f64().unwrap();
        assert!(size(&page["charts"][0], "width") > width as f64 / 2.0 && size(&page["charts"][0], "height") > 50.0);
        assert_eq!(size(&page["summaries"][0], "top") == size(&page["summaries"][1], "top"), is_side_by_side);
    }
}
