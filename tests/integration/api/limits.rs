//! Long and deep statements run on a thread's ordinary stack, or are refused.

use itertools::Itertools;

use crate::support::Lake;

async fn lake() -> Lake {
    let lake = Lake::new();
    lake.run("CREATE TABLE t AS SELECT * FROM (VALUES (1, 1), (2, NULL), (3, 3)) AS v (id, n)").await;
    lake
}

fn chain(length: usize, link: &str, operand: fn(usize) -> String) -> String {
    (0..length).map(operand).join(link)
}

/// `form` around itself, with `@` for what is inside.
fn nested(depth: usize, form: &str, innermost: &str) -> String {
    (0..depth).fold(innermost.into(), |inner, _| form.replace('@', &inner))
}

#[tokio::test]
async fn chains_up_to_the_limits_run() {
    let lake = lake().await;
    for (condition, rows) in [
        (chain(2000, " OR ", |at| format!("n = {}", at + 3)), "1"),
        (chain(2000, " AND ", |at| format!("id <> {}", at + 3)), "2"),
        (chain(990, " + ", |_| "n".into()) + " = 990", "1"),
        (format!("id IN ({})", chain(990, " UNION ALL ", |at| format!("SELECT {}", at + 2))), "2"),
    ] {
        assert_eq!(lake.run(&format!("UPDATE t SET id = id WHERE {condition}")).await, rows, "{}", &condition[..40]);
    }
}

/// With a cost that doubled at each level, this would not end.
#[tokio::test]
async fn nested_choices_run() {
    let lake = lake().await;
    for (form, innermost, rows) in [
        ("coalesce(@, false)", "n = 1", "1"),
        ("CASE WHEN @ THEN true ELSE n = 3 END", "n = 1", "2"),
        ("CASE @ WHEN true THEN true END", "n = 1", "1"),
        ("(@ BETWEEN true AND (id > 0))", "(n = 1)", "1"),
        ("(@ NOT IN (false, id < 0))", "(n = 1)", "1"),
    ] {
        let condition = nested(22, form, innermost);
        assert_eq!(lake.run(&format!("UPDATE t SET id = id WHERE {condition}")).await, rows, "{form}");
    }
}

#[tokio::test]
async fn what_is_past_a_limit_is_refused() {
    let lake = lake().await;
    for (condition, words) in [
        (chain(100_000, " OR ", |_| "true".into()), "at most 10000 ANDs and ORs"),
        (chain(100_000, "+", |_| "n".into()) + " = 1", "at most 1000 operators"),
        (format!("id IN ({})", chain(1002, " UNION ", |_| "SELECT 1".into())), "at most 1000 joins"),
        (nested(200, "coalesce(@, true)", "true"), "RecursionLimitExceeded"),
    ] {
        let error = lake.rows(&format!("DELETE FROM t WHERE {condition}")).await.expect_err(words).to_string();
        assert!(error.contains(words), "{error}");
    }
    assert_eq!(lake.run("SELECT count(*) FROM t").await, "3");
}
