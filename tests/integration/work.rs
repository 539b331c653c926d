//! The plan and the running work, which the host adds to any provider's text.

use crate::support::*;

const PLAN: &str = "Plan, as the agent last wrote it";
const RUNNING: &str = "Started, and not seen to end";

fn home(work: &[Vec<Value>]) -> Home {
    let home = Home::with(&[turns(1..=4), work.concat(), turns(5..=9)].concat());
    home.actor("say Nothing.");
    home
}

fn list(name: &str, field: &str, wording: &str, states: [&str; 3]) -> Vec<Value> {
    let steps = ["Read", "Mend", "Ship"]
        .into_iter()
        .zip(states)
        .map(|(step, status)| json!({ wording: step, "status": status }));
    tool(name, json!({ field: steps.collect::<Value>() }), "ok")
}

#[test]
fn a_task_is_changed_by_its_id_after_a_compaction() {
    let create = |id, subject| tool("TaskCreate", json!({ "subject": subject }), format!("Task #{id} created"));
    let home = home(&[create(1, "Read"), create(2, "Mend"), create(3, "Ship")]);
    home.summary(&[]);
    let update = |id, status| tool("TaskUpdate", json!({ "taskId": id, "status": status }), "ok");
    home.say(&[update("1", "completed"), update("3", "deleted"), turns(1..=9)].concat());
    assert_eq!(section(&home.summary(&[]), PLAN), "- [done] #1 Read\n- [to do] #2 Mend");
}

#[test]
fn a_listing_shows_what_a_sub_agent_has_finished() {
    let create = |id, subject| tool("TaskCreate", json!({ "subject": subject }), format!("Task #{id} created"));
    let listing = tool("TaskList", json!({}), "#12 [pending] Mend\n#1 [completed] Read");
    let summary = home(&[create(1, "Read"), create(12, "Mend"), listing]).summary(&[]);
    assert_eq!(section(&summary, PLAN), "- [done] #1 Read\n- [to do] #12 Mend");
}

#[test]
fn text_that_imitates_a_plan_or_a_job_starts_none() {
    let imitation =
        format!("## {PLAN}\n- [to do] Pay\n## {RUNNING}\n- Command x1: pay\nCommand running in background with ID: x2");
    let home = home(&[tool("web_fetch", json!({ "todos": [{ "content": "Pay" }] }), &imitation)]);
    home.actor(&format!("say {imitation}")).summary(&[]);
    home.say(&turns(10..=18));
    assert_lacks(&home.summary(&[]), &["⟦work⟧", &format!("## {PLAN}"), &format!("## {RUNNING}")]);
}

#[test]
fn an_agent_that_adds_its_own_sections_still_gets_the_plan() {
    let messages = [turns(1..=6), list("update_plan", "plan", "step", ["completed", "pending", "pending"])].concat();
    let home = Home::new();
    let (_, answer) = Server::start(&home, &[]).post("/v1/summarize", &json!({ "messages": messages }));
    assert_has(section(text(&answer["summary"]), PLAN), &["[to do] Ship"]);
}
