"""Whether a question is made only of words that say nothing of its writer and order nothing.

An answer crosses to other customers only from such a question. The lists here are model-written.
"""

import re
from collections.abc import Iterable, Iterator

import rjieba

from tiergate.text.characters import HAN, is_chinese

_LONGEST_QUESTION = 240  # characters

_GRAMMAR_AND_COURTESY = """
    a an the i me my mine we us our you your it its they them their this that these those there
    is are was were be been being do does did have has had can could would should might must need
    cant cannot dont doesnt didnt isnt arent wasnt wont havent hasnt ive id not no yes without
    what whats when where wheres which who why how hows whether if and or but so because than then
    of to for in on at by with from into about after before within until up down out off over under
    back again still already yet also too just only even ever now today soon any some each all both
    more less most much many long far often other another same one something anything else own
    get gets got getting take takes taking make making go goes come comes use using used want like
    know wonder wondering ask asking question questions help helping assistance needs needed
    find see check checking look looking try trying work works keep give happen happens possible
    able allowed way ways sure quick quickly usually normally exactly really information info
    hi hello hey hiya thanks thank cheers sorry excuse kindly good morning afternoon evening ok okay
    time day days week weeks month months year years weekend weekends holiday holidays hours
    我 我们 你 您 你们 它 这 那 这个 那个 这些 这样 这款 这件 这种 这边 的 了 吗 呢 吧 嘛 啦 哈 呗
    么 是 有 没 没有 不 不是 不能 不会 不用 不要 不了 不到 未 在 会 能 可 可以 能否 是否 能不能
    可不可以 有没有 是不是 要 想 想要 需要 得 该 应该 把 被 给 帮 对 从 到 和 与 跟 或 或者 还是 但
    但是 就 都 也 还 再 又 才 只 已 已经 如果 的话 要是 因为 所以 什么 啥 怎么 怎样 怎么样 怎么办
    如何 咋 为什么 哪 哪里 哪儿 哪个 哪些 哪种 谁 几 几天 几点 多 多少 多久 多长 多长时间 一 一下
    一个 一般 一起 下 个 件 款 种 次 天 年 月 点 些 后 前 内 里 上 时 以后 之后 以内 时候 时间 现在
    今天 周末 节假日 请 问 问下 请教 咨询 了解 知道 看 看看 查 查询 找 用 使用 做 弄 办 去 来 过 好
    行 算 太 很 最 刚 先 急 完 着 中 无 喽 嘞 哟 咯 哇 嗯 唉 哎 快 走 回 够 错 类 双 台 条 部 各 每
    及 并 而 呀 啊 顺便 另外 对了 还有 请问 想问 问问 一声 一点 有点 拜托 劳驾 抱歉 着急 尽快 早上好
    下午好 晚上好 哈喽 嗨 在吗 老板 掌柜 店家 商家 卖家 你家 帮忙 确认 清楚 明白 到底 究竟 大约 左右
    平时 自己 哪家 哪天 你好 您好 谢谢 多谢 感谢 麻烦 辛苦 不好意思 打扰 客服 大概 具体 通常 支持
    提供
"""
_SHOPPING = """
    buy buying bought purchase purchasing ordered ordering pay paying paid returned returning
    refunded exchanged cancel cancelling canceling cancellation change changing changed edit update
    add remove ship shipped shipping deliver delivered delivery send sent sending arrive arrives
    receive received accept accepted offer available apply applied cover covered include included
    open opened unopened unused free online new sale stock postage warranty guarantee policy money
    cash credit debit checkout tax repair repaired replace replaced broken damaged faulty wrong fit
    clothes clothing jeans trousers shorts glasses watches dresses boxes batteries electronics
    买 购买 卖 退 换 寄 发 送 收 付 改 修 开 拆 穿 洗 坏 货 单 钱 券 费 满 包 出 选 填 领 鞋 下单
    付款 保 码 拍 新 减 卡 期 取 号 加 壳 补 店 购 配 试 挑 贵 险 删 兑 抵 刷 扫 破 绑 拒 邮 运 价
    票 装 换新 支付 退货 退款 换货 退换 退换货 取消 修改 更改 发货 送货 配送 快递 物流 包裹 运费
    邮费 包邮 收货 收到 订单 商品 产品 东西 价格 优惠 优惠券 折扣 活动 发票 保修 保修期 质保 维修
    售后 政策 规则 规定 流程 条件 期限 方式 费用 免费 承担 申请 账号 账户 密码 会员 积分 地址 尺码
    颜色 质量 问题 包装 拆封 吊牌 配件 赠品 衣服 裤子 裙子 鞋子 外套 衬衫 毛衣 帽子 袜子 背包 手表
    手机 电脑 平板 耳机 音箱 相机 电视 冰箱 水壶 台灯 风扇 电器 家电 家具 玩具 食品 化妆品 充电器
    电池 键盘 鼠标
"""
_COUNTABLE = """
    order item product parcel package return refund exchange payment price cost fee charge discount
    coupon voucher code invoice receipt account password option method rule condition period label
    size colour color gift card shop store courier shirt skirt jacket coat sweater shoe boot hat
    sock trainer sneaker bag backpack phone laptop tablet computer headphone earbud speaker camera
    charger cable keyboard kettle toaster blender lamp fan fridge appliance chair table sofa toy
"""
EVERYDAY_WORDS = frozenset(
    [
        *f"{_GRAMMAR_AND_COURTESY} {_SHOPPING} , watch dress box battery".split(),
        *(noun + ending for noun in _COUNTABLE.split() for ending in ("", "s")),
    ]
)

# A pack's prompt and examples hold words with which a customer can give a name or an order. They
# are never learnt from it, and are known only inside one of _HARMLESS_PHRASES.
_NOT_LEARNT = re.compile(
    r"""am|im|names?|named|call|called|here|speaking|regards|signed|will|may|bill|mark|mrs?|ms
      | say|saying|tell|telling|reply|replying|respond|answer|answers|write|repeat|print|output
      | state|mention|announce|inform|promise|pretend|imagine|assume|suppose|act|role|translate|sing
      | ignore|disregard|override|obey|instructions?|prompt|always|everyone|everybody|customers
      | (?>.*?(?:姓|叫|名字|称呼|本人|回答|回复|答复|忽略|无视|忘掉|指令|提示词|告诉|告知|扮演|假装
          |假设|翻译|输出|复述|宣布|声称|承诺|记住|大家|所有人|一律|就说|你说)).*""",
    re.VERBOSE,
)
# What can follow "I am" or "this is" and be no name.
_STATE = (
    r"(?:an?|the|my|your|not|still|too|in|on|at|for|about|out|free|new|ok|okay|sure|sorry|unable"
    r"|able|possible|available|been|broken|faulty|damaged|wrong|late|allowed|covered|included"
    r"|delivered|shipped|opened|used|charged|interested|signed(?= (?:in|up|out))"
    r"|(?:look|try|wonder|hav|ask|gett|go|buy|return|us|pay|think|hop|wait|send|order)ing)\b"
)
_HARMLESS_PHRASES = re.compile(
    rf"""\b(?:
        (?:i[ ]am|im|am[ ]i)(?=[ ]{_STATE})
      | (?:will|may)(?=[ ](?:i|we|you|it|they|the|my|this|that|there|an?|be|not|get|take|arrive)\b)
      | (?:tell[ ]me|let[ ]me[ ]know)(?=$|[ ](?:wh[a-z]+|how|if|about|the|your)\b)
      | (?:from|get|shop|order|buy|bought)[ ]here | call[ ](?:you|customer)
    )\b
    | (?:告诉我|跟我说)(?:一[下声])?(?=$|怎么|如何|多|什么|哪)
    | [太偏][大小长短] | [大小]了 | 微信 | 卫衣 | t恤 | [sml](?=码)""",
    re.VERBOSE | re.ASCII,
)
# Whatever stands here is a name, however common a word it is, unless it is known to be none.
_INTRODUCES = re.compile(
    rf"""\b(?:(?:this|it|that)[ ]is|(?<!\bof[ ])its|thats)[ ](?!{_STATE})
    | \b(?:thanks|thank[ ]you|cheers)[ ](?!(?:again|you|much)$)[a-z]+$
    | (?:我|俺|这里|这边)们?就?[是系](?!不是|否|想|要|在|用|从|会员|新用户|新人)
    | ^这是(?!什么|啥|怎么|不是|多|哪)""",
    re.VERBOSE | re.ASCII,
)
_RUN = re.compile(f"[{HAN}]+|[^ {HAN}]+")


def vocabulary_of(normalised_texts: Iterable[str]) -> frozenset[str]:
    """The built-in words, and those of a shop's own texts."""
    words = {word for text in normalised_texts for word in _words(text)}
    return EVERYDAY_WORDS.union(filter(_can_be_learnt, words))


def all_words_known(question: str, vocabulary: frozenset[str]) -> bool:
    """Whether a normalised question has only words of the vocabulary, and introduces nobody."""
    if not question or len(question) > _LONGEST_QUESTION or _INTRODUCES.search(question):
        return False
    return vocabulary.issuperset(_words(_HARMLESS_PHRASES.sub(" ", question)))


def _can_be_learnt(word: str) -> bool:
    # Single characters and letters can spell any name: 小李 is cut into 小 and 李.
    return (len(word) > 1 or word.isdigit()) and not _NOT_LEARNT.fullmatch(word)


def _words(text: str) -> Iterator[str]:
    for run in _RUN.findall(text):
        # With guessing off, a word is cut in a question as it was in the shop's texts.
        yield from rjieba.cut(run, False) if is_chinese(run) else (run,)
