package android.os;

public abstract class Bundle extends BaseBundle {
}
