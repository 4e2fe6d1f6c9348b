use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use quick_xml::events::Event;

use super::*;
use crate::render::metrics::samples::{failure, finding};

/// The names of the elements, from a parser that checks the nesting and the attributes.
fn elements(page: &str) -> Vec<String> {
    let mut reader = quick_xml::Reader::from_str(page);
    let mut names = Vec::new();
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) | Event::Empty(tag) => {
                assert!(tag.attributes().all(|attribute| attribute.is_ok()));
                names.push(tag.name().0.to_owned());
            }
            Event::Eof => return names,
            _ => {}
        }
    }
}

fn case(page: &str, cause: Cause) -> &str {
    page.split("<testcase").find(|case| case.contains(&format!("name=\"{cause}\""))).unwrap()
}

#[test]
fn with_nothing_wrong_every_cause_passes() {
    let page = render("worker-2", &[], &[], None);
    assert_eq!(elements(&page)[2..], vec!["testcase"; Cause::ALL.len()]);
    assert!(page.contains(r#"failures="0" errors="0" skipped="0""#));
}

#[test]
fn a_failure_fails_the_case_of_its_root_cause() {
    let failures = [failure(Cause::PodNotFound, Cause::StaleResolver, "not found")];
    let page =
        render("worker-2", &[finding(Cause::StaleResolver, "multus-daemon")], &failures, None);
    let failed = case(&page, Cause::StaleResolver);
    assert!(failed.contains("<failure message=\"7 sandbox failures: "), "{failed}");
    assert!(failed.contains("shop/cart-1 on worker-2 x7, pod-not-found &lt;- stale-resolver"));
    assert!(!case(&page, Cause::PodNotFound).contains("<failure"));
    assert!(page.contains(r#"failures="1" errors="0" skipped="0""#));
}

#[test]
fn a_cause_is_skipped_only_if_all_of_it_was_expected() {
    let unexpected = failure(Cause::CniConfigMissing, Cause::CniConfigMissing, "");
    let expected = Failure { expected: true, ..unexpected.clone() };
    let mut failures = vec![expected; 60];
    let page = render("run", &[], &failures, None);
    assert!(case(&page, Cause::CniConfigMissing).contains("<skipped"));
    assert!(page.contains(r#"failures="0" errors="0" skipped="1""#));

    failures.push(unexpected);
    let page = render("run", &[], &failures, None);
    assert!(case(&page, Cause::CniConfigMissing).contains("<failure"));
    assert!(page.contains("x7, cni-config-missing") && page.contains("and 11 more"), "{page}");
}

#[test]
fn an_incomplete_diagnosis_is_an_error() {
    let page = render("laptop", &[], &[], Some("this is no Kubernetes node"));
    assert!(page.contains(r#"errors="1""#) && elements(&page).contains(&"error".to_owned()));
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn any_text_stays_text(text in r#"([<>&"'\x00-\x1f\u{fffe}\u{ffff}]|\]\]>|</failure>|\PC){0,40}"#) {
        let page = |text| {
            let failures = [failure(Cause::Unknown, Cause::Unknown, text)];
            render(text, &[finding(Cause::BondDown, text)], &failures, Some(text))
        };
        prop_assert_eq!(elements(&page(&text)), elements(&page("plain")));
        let allowed = |c| matches!(c, '\n' | ' '..='\u{fffd}' | '\u{10000}'..);
        prop_assert!(page(&text).chars().all(allowed) && !page(&text).contains("]]>"));
    }
}
