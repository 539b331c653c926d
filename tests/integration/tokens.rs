//! The estimate against a real tokenizer.

use recap::estimate_tokens;

use crate::support::model::o200k;
use crate::support::*;

#[test]
fn chinese_japanese_and_korean_are_within_15_percent_under_and_35_over() {
    let texts = [
        "我们上周把订单服务迁移到了新的集群，但是晚上高峰期的响应时间明显变长了。请先检查数据库连接池的配置，再看看缓存的命中率。不要直接修改生产环境，所有改动都需要先在测试环境验证。",
        "周末我想带父母去杭州玩两天，他们年纪大了，走不了太远的路。你能帮我安排一个轻松一点的行程吗？最好住在西湖附近，晚饭想尝尝当地的特色菜。",
        "我們上週把訂單服務遷移到新的叢集，但是晚上尖峰時段的回應時間明顯變長了。請先檢查資料庫連線的設定，再看看快取的命中率。",
        "先週、注文サービスを新しいクラスタに移行しましたが、夜のピーク時に応答が遅くなっています。まずデータベースの接続設定を確認してから、キャッシュのヒット率を調べてください。本番環境は直接変更しないでください。",
        "지난주에 주문 서비스를 새 클러스터로 옮겼는데 저녁 시간대에 응답이 눈에 띄게 느려졌습니다. 먼저 데이터베이스 연결 설정을 확인하고 캐시 적중률도 살펴봐 주세요. 운영 환경은 직접 수정하지 마세요.",
    ];
    for text in texts {
        let ratio = estimate_tokens(text) as f64 / o200k(text) as f64;
        assert!((0.85..=1.35).contains(&ratio), "{ratio:.2} for {text}");
    }
}

#[test]
fn code_prose_and_json_are_within_a_fifth() {
    for file in ["code.txt", "prose.txt", "data.txt"] {
        let text = std::fs::read_to_string(repo("tests/fixtures/tokens").join(file)).unwrap();
        let ratio = estimate_tokens(&text) as f64 / o200k(&text) as f64;
        assert!((0.8..=1.2).contains(&ratio), "{ratio:.2} for {file}");
    }
}
