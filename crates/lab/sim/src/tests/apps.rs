use super::*;

fn load_error(tables: &str) -> String {
    let text = format!("format = 1\nduration = '1s'\n{ALONE}{tables}");
    Source::text("test", &text).load(&Overrides::default()).err().unwrap().to_string()
}

#[test]
fn figures_are_reported_and_held_against_expectations() {
    let lock = "[apps.lock]\ncontenders = 1\nhold = '1m'\n";
    let expect = "[expect]\napps.lock = { acquisitions = 1, overlaps = '1..' }";
    let outcome = outcome(&scenario("", &[ALONE, lock, expect]));
    assert_eq!(outcome.failed_expectations, ["apps.lock.overlaps: expected 1 or more, got 0"]);
    let locking = "lock: 0 of 1 acquisitions found another holder at work.";
    assert_eq!(
        outcome.sentences(),
        ["0 of 1 acknowledged write lost.", "Writes were never down.", locking]
    );
}

#[test]
fn there_are_no_figures_without_a_final_read() {
    let tables = "[apps.lock]\n[expect]\napps.lock.overlaps = 0";
    let failures = failures("{ at = '1s', kill = 'a' }", &[ALONE, tables]);
    let unchecked = "apps.lock.overlaps: expected 0, but that was not checked: the surviving \
                     master, a, cannot be read: it was killed";
    assert_eq!(failures[1], unchecked);
}

#[test]
fn every_application_ends_although_its_node_never_answers() {
    let apps = "[apps]\nto = 'b'\nconfirm = 'WAIT 1 0'\n\
                lock = {}\nproducer = {}\nchat = {}\ncache = {}\nbig-key = {}";
    for blow in ["kill", "pause", "power-off"] {
        let outcome = passes(&format!("{{ at = '0s', {blow} = 'b' }}"), &[PAIR, apps]);
        assert_eq!(outcome.apps["producer"].figures["waiting"], 500, "{blow}");
        assert_within(outcome.simulated_ms, 5000..8000);
    }
}

#[test]
fn a_mistake_about_an_application_is_named_with_its_line() {
    for (tables, error) in [
        ("[apps.lok]", "test:4: unknown key `lok`"),
        ("[apps.lock]\nlease = 'soon'", "test:5: `soon`"),
        ("[apps.lock]\ncontenders = 17", "test:5: `contenders` is over the limit of 16"),
        ("[apps.big-key]\nremoval = 'dell'", "test:5: unknown removal `dell`"),
        ("[expect]\napps.lock.overlaps = 0", "test:5: unknown application `lock`"),
        ("[apps.lock]\n[expect]\napps.lock.overlap = 0", "test:6: unknown figure `overlap`"),
    ] {
        assert!(load_error(tables).starts_with(error), "{}", load_error(tables));
    }
}
